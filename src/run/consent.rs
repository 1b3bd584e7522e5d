//! Shows a cluster's owner what is about to be done to it, and asks.

use std::io::{IsTerminal, Read};

use anyhow::Result;
use floodmark_system::{Disclosure, refuse};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use crate::terminal::{harmless, remark};

const LONGEST_ANSWER: u64 = 256;

/// Fails unless the owner agrees, or has agreed beforehand.
pub(super) fn get(disclosure: &Disclosure) -> Result<()> {
    remark(&harmless(&disclosure.text));
    if !disclosure.needs_consent {
        return Ok(());
    } else if !std::io::stdin().is_terminal() {
        refuse!("these commands break a cluster, and there is no terminal to ask on; give --yes");
    }
    remark("Run these commands on this cluster, at moments of floodmark's choosing? Type yes:");
    // The answer is read on a thread of its own, since a read goes on after Ctrl-C.
    let (answer, answered) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let mut line = String::new();
        std::io::BufRead::read_line(&mut std::io::stdin().lock().take(LONGEST_ANSWER), &mut line)
            .ok();
        answer.send(line).ok();
    })?;
    let line = block_in_place(|| {
        Handle::current().block_on(async {
            tokio::select! {
                line = answered => line.unwrap_or_default(),
                () = super::interrupt::wait() => String::new(),
            }
        })
    });
    if !["y", "yes"].contains(&line.trim().to_lowercase().as_str()) {
        refuse!("the answer was not yes, so nothing was done");
    }
    Ok(())
}
