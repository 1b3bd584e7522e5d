//! `audit` runs a list of failures on one cluster. It says what each does to the cluster, and for
//! each loss it finds a fix by trying it.

mod combining;
mod fixing;
mod judging;
mod outputs;
mod rows;
mod runner;
mod wipes;
mod writes;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use floodmark_report::audit::{self as table, Aside, Failure, Fix, Outcome, Skipped};
use floodmark_words::{count, unknown_word};
use futures_util::stream::{self, StreamExt};

pub(crate) use outputs::{guide_to_rows, to_terminal, write};

use floodmark_system::remedy::{Advice, Remedy};
use floodmark_system::{Capacity, Description, System, refuse};

use self::fixing::FixSearch;
use self::judging::FailureResult;
use self::rows::{Row, RowPlanner};
use self::runner::RowRunner;
use super::{Batch, Jobs};
use crate::run::{Choices, Plan};
use crate::scenario::library;
use crate::system::Choice;

const FORMAT: u32 = 1;

/// An audit that is ready to run.
pub(crate) struct Audit {
    system: Arc<dyn System>,
    advice: Advice,
    choices: Choices,
    /// The scenarios that the user has added as rows, as they were named.
    added: Vec<String>,
    rows: Vec<Row>,
    skipped: Vec<Skipped>,
}

/// What came of one row of an audit: its outcome, and the search for its fix.
struct RowAnswer {
    judged: FailureResult,
    search: FixSearch,
}

impl RowAnswer {
    fn remedies(&self) -> &[Remedy] {
        self.search.found.as_ref().map_or(&[], |(remedies, _)| remedies)
    }

    fn told(self, row: &Row) -> Failure {
        let fix = self.search.found.map(|(remedies, rerun)| Fix {
            changes: remedies.iter().map(|remedy| remedy.words.clone()).collect(),
            settings: remedies.iter().map(spelt).collect(),
            cost: Vec::from_iter(remedies.iter().map(|remedy| remedy.cost)).join(" "),
            rerun,
        });
        let name = row.plan.name();
        let title = row.scenario.title.clone();
        Failure { name, title, finding: self.judged.finding, fix, tried: self.search.tried }
    }
}

fn spelt(Remedy { setting: (key, value), .. }: &Remedy) -> String {
    format!("{key}={value}")
}

impl Audit {
    /// Plans an audit. A scenario of `added` that has the name of a built-in row takes its place.
    /// `no_disks` is why this machine cannot fail a disk, if it cannot.
    pub(crate) fn new(
        mut choices: Choices,
        added: &[PathBuf],
        no_disks: Option<String>,
    ) -> Result<Audit> {
        choices.target.iter_mut().for_each(Choice::use_cluster_defaults);
        // The cluster is described as its rows get it, since a system may have other timeouts under
        // a scenario.
        let system = choices.target(Some(&library::find(Path::new(library::AUDITED[0]))?))?;
        let cluster = system.describe();
        let Some(mut advice) = system.advice() else {
            refuse!(
                "audit knows the settings of kafka and builtin, and not those of {}; \
                 try one failure on it with `floodmark run --scenario one-killed`",
                cluster.name
            );
        };
        let planner = RowPlanner::new(cluster, &advice, choices.clone(), no_disks);
        let (rows, skipped) = planner.plan(added)?;
        advice.assumed.splice(0..0, cluster.configuration.assumptions.iter().cloned());
        if cluster.topology.may_have_unlisted_controllers {
            advice
                .assumed
                .push("Controllers that are not in the file ran through every row.".into());
        }
        let added = added.iter().map(|name| name.to_string_lossy().into()).collect();
        Ok(Audit { system, advice, choices, added, rows, skipped })
    }

    pub(crate) fn keep_only(&mut self, names: &[String]) -> Result<()> {
        let known: Vec<_> = self.rows.iter().map(|row| row.plan.name()).collect();
        let is_named = |row: &String| names.iter().any(|name| name.eq_ignore_ascii_case(row));
        let is_known = |name: &&String| known.iter().any(|row| name.eq_ignore_ascii_case(row));
        if let Some(Skipped { name, why }) = self.skipped.iter().find(|row| is_named(&row.name)) {
            refuse!("the row {name} cannot be run: {why}");
        } else if let Some(name) = names.iter().find(|name| !is_known(name)) {
            refuse!("{}", unknown_word("row", name, known.iter().map(String::as_str)));
        }
        self.rows.retain(|row| is_named(&row.plan.name()));
        let kept = self.rows.len();
        let all = known.len();
        self.advice.assumed.insert(0, format!("--only chose {kept} of the {all} rows."));
        Ok(())
    }

    pub(crate) fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.rows.iter().map(|row| &row.plan)
    }

    fn cluster(&self) -> &Description {
        self.system.describe()
    }

    /// How many rows run at once. A heavy cluster runs alone, since its pauses would mean little
    /// beside another's start.
    pub(crate) fn jobs(&self) -> Jobs {
        Jobs::new((self.cluster().capacity != Capacity::Light).then_some(1))
    }

    /// Runs every row. Returns the table, and the error that kept it from being whole, if there was
    /// one.
    pub(crate) async fn run(&self, batch: &Batch<'_>) -> (table::Audit, Option<anyhow::Error>) {
        let runner = RowRunner::new(batch, batch.jobs.of(&self.rows[0].plan));
        let answers = self.rows.iter().enumerate().map(async |(place, row)| {
            let judged = runner.run(row).await;
            let search = match judged.finding.outcome {
                Outcome::Lost => fixing::search(&runner, row, &[], &judged).await,
                _ => FixSearch::default(),
            };
            runner.done.update(|done| done + 1.0 / (self.rows.len() + 2) as f64);
            (place, RowAnswer { judged, search })
        });
        let mut answers: Vec<_> =
            stream::iter(answers).buffer_unordered(runner.jobs).collect().await;
        answers.sort_by_key(|&(place, _)| place);
        let answers: Vec<_> = answers.into_iter().map(|(_, answer)| answer).collect();
        let acks_1 = self.under_acks_1(&runner).await;
        let combined = combining::combine(&runner, &self.rows, &answers).await;

        let cluster = self.cluster();
        let place = self.advice.place;
        let mut assumed = self.advice.assumed.clone();
        assumed.extend(
            self.rows.iter().filter(|row| !row.plan.system.describe().is_set_up_like(cluster)).map(
                |row| {
                    format!("{} ran on the cluster that its own file sets up.", row.scenario.name)
                },
            ),
        );
        if acks_1.is_none() {
            assumed.push(format!("Producers use acks={}.", self.advice.producers.acks));
        }
        let audit = table::Audit {
            format: FORMAT,
            subject: subject(cluster),
            failures: answers.into_iter().zip(&self.rows).map(|(it, row)| it.told(row)).collect(),
            skipped: self.skipped.clone(),
            fixes: combined.map(|all| combining::told(all, place, &self.choices, &self.added)),
            assumed,
            acks_1,
            properties: cluster.configuration.properties.clone(),
        };
        (audit, runner.into_error())
    }

    /// Tries one row with `acks=1`, to show what such producers would lose. Returns `None` unless
    /// the producers use `acks=all`.
    async fn under_acks_1(&self, runner: &RowRunner<'_>) -> Option<Aside> {
        let row = self.rows.iter().find(|row| row.scenario.name == library::LEADER_ISOLATED)?;
        let weaker = self.advice.producers.with_leader_acks.clone()?;
        let finding = runner.run_with(row, weaker).await.finding;
        let came = match finding.outcome {
            Outcome::Lost => format!("lost {}", count(finding.lost, "acknowledged record")),
            Outcome::Unknown => format!("proved nothing: {}", finding.detail),
            Outcome::Kept | Outcome::Unavailable => "lost nothing".into(),
        };
        let text = format!("Producers use acks=all. With acks=1, {} {came}.", row.scenario.name);
        Some(Aside { text, run: finding.run })
    }
}

fn subject(cluster: &Description) -> String {
    let controllers =
        match (cluster.topology.voters().len(), cluster.topology.dedicated_controllers().len()) {
            (0, _) => String::new(),
            (voters, 0) => format!(" ({voters} voting)"),
            (voters, _) => format!(", {}", count(voters as u64, "controller")),
        };
    let nodes = count(cluster.topology.replicas().len() as u64, "node");
    format!("{} {}, {nodes}{controllers}", cluster.name, cluster.version)
}
