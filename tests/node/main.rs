//! Tests the built-in log as its users meet it: through `floodmark node` processes, their HTTP API
//! and their files on disk.

mod api;
mod errors;
mod restarts;
mod storage;
mod support;
