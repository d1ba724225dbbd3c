//! What runs without Ruby.
