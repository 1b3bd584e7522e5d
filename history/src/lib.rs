//! The events of a history, and their readers and writers.
