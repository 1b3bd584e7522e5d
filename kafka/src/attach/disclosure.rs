//! What an attached cluster's owner is shown before anything is done to it.

use anyhow::Result;
use floodmark_system::{Attachment, Disclosure, refuse};
use floodmark_words::{count, shell_line};

use super::SurveyedCluster;

pub(super) fn of(
    cluster: &SurveyedCluster,
    attachment: &Attachment,
    faults: &[&str],
) -> Result<Disclosure> {
    let hidden = cluster.survey.why_topics_may_be_hidden.as_ref().filter(|_| !faults.is_empty());
    if let (Some(why), None) = (hidden, attachment.max_down) {
        refuse!(
            "floodmark injects a fault only while no partition is under-replicated, and cannot \
             confirm that it sees every topic: {why}. Let the user DESCRIBE the cluster and every \
             topic, or give --max-down 1 to go by the topics that it sees"
        );
    }
    let mut text = format!("Cluster {}", cluster.survey.cluster_id);
    text.extend(cluster.brokers.iter().map(|it| format!("\n  {}  {}", it.node, it.address)));
    for (fault, commands) in faults.iter().flat_map(|kind| cluster.file.commands_of(kind)) {
        text += &format!(
            "\n{fault}\n  do    {}\n  undo  {}",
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
    Ok(Disclosure { text, needs_consent: !faults.is_empty() && !attachment.yes })
}
