//! The built-in log as its users meet it: `floodmark node` processes, HTTP and the files on disk.

mod api;
mod errors;
mod restarts;
mod storage;
mod support;
