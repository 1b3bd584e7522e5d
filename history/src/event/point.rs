//! Records a thread that a fault caught at a point inside a node.

use serde::{Deserialize, Serialize};

/// How many of a thread's callers a sentence names.
const CALLERS_TOLD: usize = 4;

/// A thread that was caught on entry to a method, or that has gone on from there. The event's
/// `node` is its process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct CaughtThread {
    /// The fault's `id`.
    pub fault: u64,
    pub stage: ThreadStage,
    /// The method, as `Class.method`.
    pub point: String,
    pub thread: String,
    /// The thread's innermost frames, beginning with the point's own. A resumed thread has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<String>,
}

/// Whether a thread has just been stopped, or let go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ThreadStage {
    Caught,
    Resumed,
}

impl CaughtThread {
    /// A line for a proof or a story, which says what became of the thread on `node`.
    pub fn summary(&self, node: &str) -> String {
        let CaughtThread { point, thread, .. } = self;
        match self.stage {
            ThreadStage::Resumed => format!("{node}'s thread {thread} went on from {point}"),
            ThreadStage::Caught => {
                let callers = self.stack.iter().skip(1).filter_map(|frame| method_of(frame));
                let callers = callers.take(CALLERS_TOLD).map(|it| format!(", from {it}"));
                format!("{node}'s thread {thread} stopped at {point}{}", String::from_iter(callers))
            }
        }
    }
}

/// The `Class.method` of a frame as Java prints it, unless that is a closure's.
fn method_of(frame: &str) -> Option<&str> {
    let (qualified, _file) = frame.split_once('(')?;
    let start = qualified.rmatch_indices('.').nth(1).map_or(0, |(dot, _)| dot + 1);
    let is_closure = ["$anonfun$", "lambda$"].iter().any(|sign| qualified.contains(sign));
    (!is_closure).then(|| &qualified[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_names_the_callers_without_packages_and_closures() {
        let stack = [
            "kafka.log.Log.roll(Log.scala:1)",
            "kafka.log.Log.$anonfun$append$2(Log.scala:2)",
            "kafka.log.Log.append(Log.scala:3)",
            "Main.main(Unknown Source)",
        ];
        let caught = CaughtThread {
            fault: 1,
            stage: ThreadStage::Caught,
            point: "Log.roll".into(),
            thread: "io-1".into(),
            stack: stack.map(String::from).into(),
        };
        let wanted = "n1's thread io-1 stopped at Log.roll, from Log.append, from Main.main";
        assert_eq!(caught.summary("n1"), wanted);
    }
}
