//! Fuzzes the recovery of a log file by a replica of the built-in log.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| floodmark_node::fuzz::log(data));
