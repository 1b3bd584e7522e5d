//! A step of a live scenario. One that parses must print as text that parses back equal.

#![no_main]

use floodmark_nemesis::schedule::Step;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(step) = text.parse::<Step>() {
        let printed = step.to_string();
        assert_eq!(printed.parse::<Step>().ok(), Some(step), "printed as {printed:?}");
    }
});
