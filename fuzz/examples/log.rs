//! A replica's log file, as recovery finds it.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| floodmark_node::fuzz::log(data));
