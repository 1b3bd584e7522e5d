//! Shows a cluster's owner what is about to be done to it, and asks.

use std::io::{IsTerminal, Read};

use anyhow::Result;
use floodmark_words::{count, shell_line};

use super::Found;
use crate::exit::refuse;
use crate::system::Attachment;
use crate::terminal::{harmless, remark};

const LONGEST_ANSWER: u64 = 256;

pub(super) fn ask(found: &Found, attachment: &Attachment, faults: &[&str]) -> Result<()> {
    let hidden = found.survey.why_topics_may_be_hidden.as_ref().filter(|_| !faults.is_empty());
    if let (Some(why), None) = (hidden, attachment.max_down) {
        refuse!(
            "floodmark injects a fault only while no partition is under-replicated, and cannot \
             confirm that it sees every topic: {why}. Let the user DESCRIBE the cluster and every \
             topic, or give --max-down 1 to go by the topics that it sees"
        );
    }
    let mut text = format!("Cluster {}", found.survey.cluster_id);
    text.extend(found.brokers.iter().map(|it| format!("\n  {}  {}", it.node, it.address)));
    for (blow, commands) in faults.iter().flat_map(|kind| found.file.blows_of(kind)) {
        text += &format!(
            "\n{blow}\n  do    {}\n  undo  {}",
            shell_line(&commands.r#do),
            shell_line(&commands.undo)
        );
    }
    if !faults.is_empty() {
        let most = count(super::max_down(attachment) as u64, "node");
        let scope = if hidden.is_some() { "that floodmark can see" } else { "of the cluster" };
        text += &format!(
            "\nAt most {most} will be down at once (--max-down). \
             Faults begin only while no partition {scope} is under-replicated."
        );
    }
    remark(&harmless(&text));
    if faults.is_empty() || attachment.yes {
        return Ok(());
    } else if !std::io::stdin().is_terminal() {
        refuse!("these commands break a cluster, and there is no terminal to ask on; give --yes");
    }
    remark("Run these commands on this cluster, at moments of floodmark's choosing? Type yes:");
    // A thread of its own, since a read goes on after Ctrl-C.
    let (answer, answered) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let mut line = String::new();
        std::io::BufRead::read_line(&mut std::io::stdin().lock().take(LONGEST_ANSWER), &mut line)
            .ok();
        answer.send(line).ok();
    })?;
    let line = super::wait_for(async {
        tokio::select! {
            line = answered => line.unwrap_or_default(),
            () = crate::run::interrupt::wait() => String::new(),
        }
    });
    if !["y", "yes"].contains(&line.trim().to_lowercase().as_str()) {
        refuse!("the answer was not yes, so nothing was done");
    }
    Ok(())
}
