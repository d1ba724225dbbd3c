//! The Ruby extension. It converts and waits, and decides nothing.
