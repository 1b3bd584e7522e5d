//! This module makes the reports that the browser tests open, by running the real command.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// A run's `report.html` and its history, in a temporary folder, for a browser test to open.
pub(crate) struct SampleReport(Sandbox);

impl SampleReport {
    /// Makes the report of a lockstep scenario, whose run must exit with `code`.
    pub(crate) fn of_scenario(scenario: &str, strategy: &str, code: i32) -> Self {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("run --scenario {scenario} --strategy {strategy} --out run"), code);
        SampleReport(sandbox)
    }

    pub(crate) fn of_history(history: &str) -> Self {
        let sandbox = Sandbox::new();
        std::fs::create_dir(sandbox.path("run")).unwrap();
        sandbox.write("run/history.jsonl", history);
        sandbox.run("report run/history.jsonl --out run/report.html", 0);
        SampleReport(sandbox)
    }

    /// Makes the report of a history with five reads of values that nobody sent. They come a second
    /// apart, among calls to two keys.
    pub(crate) fn of_five_phantoms() -> Self {
        let mut events = Vec::new();
        let mut call = |process: u32, f: &str, asked: Value, outcome: &str, answer: Value| {
            for (phase, value) in [("invoke", asked), (outcome, answer)] {
                let time = events.len() as u64 * 1_000_000_000 / 6;
                let event = json!({
                    "time": time, "type": phase, "process": process, "f": f, "value": value,
                });
                events.push(event.to_string());
            }
        };
        for round in 0..5 {
            let refused = json!([["send", 9, round]]);
            let offset = 2 * round;
            let sent = json!([["send", 0, [offset, round]]]);
            let read = json!([["poll", {"0": [[offset, round], [offset + 1, 100 + round]]}]]);
            call(0, "send", json!([["send", 0, round]]), "ok", sent);
            call(1, "poll", json!([["poll"]]), "ok", read);
            call(2, "send", refused.clone(), "fail", refused);
        }
        SampleReport::of_history(&(events.join("\n") + "\n"))
    }

    pub(crate) fn page(&self) -> PathBuf {
        self.0.path("run/report.html")
    }

    pub(crate) fn history(&self) -> String {
        self.0.read("run/history.jsonl")
    }
}
