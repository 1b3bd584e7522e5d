//! Fuzzes the parsers of the steps of live and lockstep scenarios.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| floodmark::fuzz::step(text));
