//! Prints a node's events as numbered JSON lines on standard output.

use std::io::{self, Write};

use serde::Serialize;

use crate::error::Fatal;
use crate::event::NodeEvent;

/// Numbers a node's events, and prints each as a JSON line on standard output.
#[derive(Default)]
pub(super) struct EventPrinter {
    /// The number of the last line. Lines count from 1.
    seq: u64,
    last_observation: u64,
}

/// One line of a node's standard output: an event and its sequence number.
#[derive(Serialize)]
struct EventLine<'a> {
    seq: u64,
    #[serde(flatten)]
    event: &'a NodeEvent,
}

impl EventPrinter {
    /// Returns the number of the last line that belongs in a history, which `listening` and
    /// `synced` do not.
    pub(super) fn last_observation(&self) -> u64 {
        self.last_observation
    }

    /// Prints the events. Once this returns, they have left the process and no kill can hide them.
    pub(super) fn print(&mut self, events: &[NodeEvent]) -> Result<(), Fatal> {
        if events.is_empty() {
            return Ok(());
        }
        let mut write = || {
            let mut lines = Vec::new();
            for event in events {
                self.seq += 1;
                if !matches!(event, NodeEvent::Listening { .. } | NodeEvent::Synced { .. }) {
                    self.last_observation = self.seq;
                }
                serde_json::to_writer(&mut lines, &EventLine { seq: self.seq, event })?;
                lines.push(b'\n');
            }
            let mut stdout = io::stdout().lock();
            stdout.write_all(&lines)?;
            stdout.flush()
        };
        write().map_err(Fatal::machine("write to standard output"))
    }
}
