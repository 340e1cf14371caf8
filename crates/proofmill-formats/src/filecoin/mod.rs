//! Filecoin's sizes, CIDs and files.
