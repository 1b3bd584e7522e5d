//! A step of a live or a lockstep scenario.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| floodmark::fuzz::step(text));
