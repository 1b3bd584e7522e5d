//! The replicated log that is built into floodmark.
