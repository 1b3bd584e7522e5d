//! Fuzzes the parsers of what floodmark reads from Kafka: records, replies and lines of output.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| floodmark::fuzz::kafka(data));
