//! The actors of a Trundle node.
