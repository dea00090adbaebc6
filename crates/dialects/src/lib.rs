//! Turns the peers' resources into units, and reports into their status.
