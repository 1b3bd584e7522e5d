//! Tries all of an audit's fixes together, on the rows that needed any.

use floodmark_report::audit::{Aside, Finding, Fixes, Outcome};
use floodmark_system::remedy::{Remedy, Safeguard};
use futures_util::stream;
use futures_util::stream::StreamExt;

use super::fixing::{in_words, search};
use super::runner::RowRunner;
use super::{Row, RowAnswer, spelt};
use crate::run::Choices;
use crate::terminal::shell_word;

/// Runs the fixed rows again with every fix. With more replicas each failure is another one, so then
/// every row is run, and what it takes to keep its records is added.
pub(super) async fn combine(
    runner: &RowRunner<'_>,
    rows: &[Row],
    answers: &[RowAnswer],
) -> Option<(Vec<Remedy>, Vec<Aside>)> {
    let mut all: Vec<Remedy> = Vec::new();
    add(&mut all, answers.iter().flat_map(RowAnswer::remedies).cloned());
    if all.is_empty() {
        return None;
    }
    let mut notes = Vec::new();
    // Each round adds a safeguard, and there are few.
    loop {
        let is_reshaped = all.iter().any(|remedy| remedy.safeguard == Safeguard::Replicas);
        let affected = rows.iter().zip(answers);
        let affected =
            affected.filter(|(_, it)| is_reshaped || it.judged.finding.outcome == Outcome::Lost);
        let base = &all.clone();
        let checks = affected.map(|(row, answer)| async move {
            if let Some((_, rerun)) =
                answer.search.found.as_ref().filter(|it| it.0.len() == base.len())
            {
                return (row, rerun.clone(), None);
            }
            let judged = runner.rerun(row, base).await;
            let more = match judged.finding.outcome {
                Outcome::Lost => search(runner, row, base, &judged).await.found,
                _ => None,
            };
            (row, judged.finding, more)
        });
        let checks: Vec<_> = stream::iter(checks).buffered(runner.jobs).collect().await;
        for (row, finding, more) in &checks {
            let Some((more, _)) = more else { continue };
            let costs: String = more.iter().map(|remedy| format!(" {}", remedy.cost)).collect();
            let text = format!(
                "{} is there because {} lost records with only the others.{costs}",
                in_words(more),
                row.plan.name()
            );
            notes.push(Aside { text, run: finding.run.clone() });
            add(&mut all, more.iter().cloned());
        }
        if all.len() == base.len() {
            notes.extend(checks.into_iter().map(
                |(row, Finding { outcome, detail, run, .. }, _)| {
                    let text =
                        format!("With all of these, {} is {outcome}: {detail}.", row.plan.name());
                    Aside { text, run }
                },
            ));
            return Some((all, notes));
        }
    }
}

fn add(all: &mut Vec<Remedy>, more: impl Iterator<Item = Remedy>) {
    all.extend(more);
    all.sort_by_key(|remedy| remedy.safeguard);
    all.dedup_by_key(|remedy| remedy.safeguard);
}

/// The combined fixes as the audit's table shows them. `scenarios` are those that the command line
/// named.
pub(super) fn told(
    (remedies, notes): (Vec<Remedy>, Vec<Aside>),
    place: &str,
    choices: &Choices,
    scenarios: &[String],
) -> Fixes {
    let mut choices = choices.clone();
    choices.settings.extend(remedies.iter().map(|remedy| remedy.setting.clone()));
    let mut words = vec!["floodmark audit".to_owned()];
    words.extend(scenarios.iter().map(|name| format!("--scenario {}", shell_word(name))));
    words.extend(choices.flags());
    Fixes {
        place: place.into(),
        lines: remedies.iter().flat_map(|remedy| remedy.lines.lines()).map(Into::into).collect(),
        settings: remedies.iter().map(spelt).collect(),
        notes,
        command: words.join(" "),
    }
}
