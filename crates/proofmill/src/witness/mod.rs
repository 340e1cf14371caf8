//! Computing and checking the witnesses of circom's circuits.
