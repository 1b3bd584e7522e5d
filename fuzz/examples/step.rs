//! A step of a live or a lockstep scenario. One that parses must print as text that parses back equal.

#![no_main]

#[allow(dead_code)]
#[path = "../../src/lockstep/step.rs"]
mod lockstep;

use floodmark_nemesis::Host;
use floodmark_nemesis::schedule::Step;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(step) = text.parse::<Step>() {
        let printed = step.to_string();
        assert_eq!(printed.parse::<Step>().ok(), Some(step), "printed as {printed:?}");
    }
    let replicas = ["n1", "n2", "n3"].map(Host::new);
    if let Ok(step) = lockstep::Step::parse(text, &replicas) {
        let printed = step.to_string();
        assert_eq!(lockstep::Step::parse(&printed, &replicas), Ok(step), "printed as {printed:?}");
    }
});
