//! Records what the clients of a toy log see, and has the checker judge it.
//!
//! ```text
//! cargo test -p floodmark-checker --example in_a_test
//! ```

use floodmark_checker::{History, Options, Outcome, ReadError, check};
use serde_json::{Value, json};

/// The system under test: a toy log that acknowledges a record before its follower has it.
#[derive(Default)]
struct ToyLog {
    leader: Vec<i64>,
    follower: Vec<i64>,
}

impl ToyLog {
    fn send(&mut self, value: i64) -> usize {
        self.leader.push(value);
        self.leader.len() - 1
    }

    fn replicate(&mut self) {
        self.follower = self.leader.clone();
    }

    fn fail_over(&mut self) {
        self.leader = self.follower.clone();
    }
}

/// Sends three values with a failover before the last, and reads everything back.
fn run(replicate_first: bool) -> Result<Outcome, ReadError> {
    let mut log = ToyLog::default();
    let mut lines = String::new();
    let mut record = |phase: &str, f: &str, value: Value| {
        let mut event = json!({"type": phase, "process": 0, "f": f, "value": value});
        if f == "assign" {
            event["seek-to-beginning?"] = json!(true);
        }
        lines += &format!("{event}\n");
    };

    for value in 1..=3 {
        if value == 3 {
            if replicate_first {
                log.replicate();
            }
            log.fail_over();
        }
        record("invoke", "send", json!([["send", "orders", value]]));
        let offset = log.send(value);
        record("ok", "send", json!([["send", "orders", [offset, value]]]));
    }

    // Without this final read, an unread record makes the verdict `unknown`.
    record("invoke", "assign", json!(["orders"]));
    record("ok", "assign", json!(["orders"]));
    record("invoke", "poll", json!([["poll"]]));
    let records: Vec<_> = log.leader.iter().enumerate().collect();
    record("ok", "poll", json!([["poll", {"orders": records}]]));

    Ok(check(&History::read(lines.as_bytes())?, &Options::default()))
}

fn main() -> Result<(), ReadError> {
    for anomaly in run(false)?.anomalies {
        println!("{}: {}", anomaly.kind, anomaly.summary);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use floodmark_checker::{Kind, Verdict};

    use super::run;

    #[test]
    fn replicated_records_survive_a_failover() {
        let outcome = run(true).unwrap();
        assert_eq!(outcome.verdict, Verdict::Valid, "{outcome:#?}");
    }

    #[test]
    fn unreplicated_records_do_not() {
        assert!(run(false).unwrap().counts.contains_key(&Kind::LostWrite));
    }
}
