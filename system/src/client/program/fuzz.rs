//! The fuzz target for the readers of a client's file and of its program's replies.

use std::path::Path;

use floodmark_history::{Phase, Step};
use floodmark_nemesis::Host;

use super::Command;
use super::reply::{ClusterAddresses, Reply};
use crate::client::{poll, sends};

/// Reads `file` as a client's file, and as a line that its program prints.
pub fn client(file: &Path) {
    if let Err(error) = Command::read(file) {
        assert!(error.to_string().starts_with(file.to_str().unwrap()), "{error}");
    }
    let line = std::fs::read(file).unwrap();
    let cluster = ClusterAddresses {
        nodes: vec![("a:1".into(), Host::new("n1"))],
        logs: crate::Logs::of_one_topic(2),
    };
    for call in [sends(0, [2]), poll()] {
        let Ok(reply) = serde_json::from_slice::<Reply>(&line) else { return };
        let Ok(done) = reply.completion(&call, &cluster) else { continue };
        assert_eq!((done.op.name(), done.op.steps().len()), (call.name(), call.steps().len()));
        let is_placed = matches!(done.op.steps(), [Step::Sent { .. } | Step::Polled(_)]);
        assert!(done.phase == Phase::Info || is_placed == (done.phase == Phase::Ok));
    }
}
