//! The inputs of circom's circuits, and the names of their signals.
