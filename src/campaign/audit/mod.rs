//! A list of failures on one cluster: what each does to it, and for each loss a fix that was tried.

mod combining;
mod fixing;
mod judging;
mod outputs;
mod runner;
mod writes;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use floodmark_report::audit::{self as table, Aside, Failure, Fix, Outcome};
use floodmark_words::{count, list, unknown_word};
use futures_util::stream::{self, StreamExt};

pub(crate) use outputs::{guide_to_rows, to_terminal, write};

use self::fixing::Search;
use self::judging::Judged;
use self::runner::Runner;
use super::{Batch, Jobs};
use crate::cluster::{Facility, HostsKind};
use crate::exit::refuse;
use crate::run::{Choices, Plan, folder};
use crate::scenario::{Scenario, library};
use crate::system::remedy::{Advice, Remedy};
use crate::system::{Description, System};

const FORMAT: u32 = 1;
/// The rows' own rate is enough for so many partitions. More get the same share each.
const PARTITIONS_AT_ROWS_RATE: u32 = 12;
const RATE_OF_A_PARTITION: u32 = 16;

/// An audit that is ready to run.
pub(crate) struct Audit {
    system: Arc<dyn System>,
    advice: Advice,
    choices: Choices,
    /// The scenarios that were added, as they were named.
    added: Vec<String>,
    rows: Vec<Row>,
}

struct Row {
    scenario: Arc<Scenario>,
    plan: Plan,
}

/// What came of a row.
struct Answer {
    judged: Judged,
    search: Search,
}

impl Row {
    fn slug(&self) -> String {
        folder::slug(&self.scenario.name)
    }
}

impl Answer {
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
        let (name, title) = (row.plan.name(), row.scenario.title.clone());
        Failure { name, title, finding: self.judged.finding, fix, tried: self.search.tried }
    }
}

fn spelt(Remedy { setting: (key, value), .. }: &Remedy) -> String {
    format!("{key}={value}")
}

impl Audit {
    /// One of `added` that has the name of a built-in row takes its place. `no_disks` is why this
    /// machine cannot fail a disk, if it cannot.
    pub(crate) fn new(
        choices: Choices,
        added: &[PathBuf],
        no_disks: Option<String>,
    ) -> Result<Audit> {
        // As its rows get it: under a scenario, a system may have other timeouts.
        let system = choices.target(Some(&library::find(Path::new(library::AUDITED[0]))?))?;
        let cluster = system.describe();
        let Some(mut advice) = system.advice() else {
            refuse!(
                "audit knows the settings of kafka and builtin, and not those of {}; \
                 try one failure on it with `floodmark run --scenario one-killed`",
                cluster.name
            );
        };
        // Every row is about this one cluster, whatever its file was written for.
        let mut for_rows = choices.clone();
        for_rows.target.get_or_insert_default();
        if cluster.partitions > PARTITIONS_AT_ROWS_RATE {
            for_rows.load = for_rows.load.or_rate(cluster.partitions * RATE_OF_A_PARTITION);
        }
        let row = |name: &Path| {
            let scenario = Arc::new(library::find(name)?);
            if scenario.is_lockstep() {
                refuse!("{} is in lockstep, and an audit's rows are live", scenario.name);
            }
            let mut choices = for_rows.clone();
            if library::ON_FAULTY_DISKS.contains(&scenario.name.as_str()) && !cluster.is_attached()
            {
                choices.hosts.get_or_insert(HostsKind::Netns);
            }
            Ok(Row { plan: Plan::scripted(scenario.clone(), &choices, 0)?, scenario })
        };
        let other_hosts = choices.hosts.filter(|&hosts| !hosts.have(Facility::FaultyDisks));
        let no_disks =
            other_hosts.map(|hosts| format!("{hosts} hosts cannot fail a disk")).or(no_disks);
        let left_out = no_disks
            .filter(|_| !cluster.is_attached())
            .map(|why| format!("{} were left out: {why}.", list(library::ON_FAULTY_DISKS)));
        advice.assumed.extend(left_out.clone());
        let fits = |name: &&str| {
            (*name != library::ONE_RACK_DOWN || !cluster.racks.is_empty())
                && (left_out.is_none() || !library::ON_FAULTY_DISKS.contains(name))
        };
        let names = library::AUDITED.into_iter().filter(fits);
        let (mut rows, mut beyond) = (Vec::new(), Vec::new());
        for name in names {
            let has_nobody = name == library::CONTROLLER_DOWN && cluster.controlling().is_empty();
            match row(Path::new(name)) {
                made if cluster.is_attached() && (made.is_err() || has_nobody) => beyond.push(name),
                made => rows.push(made?),
            }
        }
        if rows.is_empty() {
            refuse!(
                "an audit injects faults; give --attach a file that has commands for kill or partition"
            );
        }
        let why = "The file has no commands, or no nodes, for these rows";
        advice
            .assumed
            .extend((!beyond.is_empty()).then(|| format!("{why}: {}.", beyond.join(", "))));
        for name in added {
            let new = row(name)?;
            match rows.iter_mut().find(|old| old.slug() == new.slug()) {
                Some(old) if old.scenario.is_built_in() => *old = new,
                Some(_) => refuse!("two rows would be called {}; rename a file", new.slug()),
                None => rows.push(new),
            }
        }
        let added = added.iter().map(|name| name.to_string_lossy().into()).collect();
        Ok(Audit { system, advice, choices, added, rows })
    }

    pub(crate) fn keep_only(&mut self, names: &[String]) -> Result<()> {
        let known: Vec<_> = self.rows.iter().map(|row| row.plan.name()).collect();
        let is_named = |row: &String| names.iter().any(|name| name.eq_ignore_ascii_case(row));
        let is_known = |name: &&String| known.iter().any(|row| name.eq_ignore_ascii_case(row));
        if let Some(name) = names.iter().find(|name| !is_known(name)) {
            refuse!("{}", unknown_word("row", name, known.iter().map(String::as_str)));
        }
        self.rows.retain(|row| is_named(&row.plan.name()));
        let (kept, all) = (self.rows.len(), known.len());
        self.advice.assumed.insert(0, format!("--only chose {kept} of the {all} rows."));
        Ok(())
    }

    pub(crate) fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.rows.iter().map(|row| &row.plan)
    }

    fn cluster(&self) -> &Description {
        self.system.describe()
    }

    /// A heavy cluster runs alone, since its pauses would mean little beside another's start.
    pub(crate) fn jobs(&self) -> Jobs {
        Jobs::new(self.cluster().cores_per_node.map(|_| 1))
    }

    /// The table, and the error that kept it from being whole, if there was one.
    pub(crate) async fn run(&self, batch: &Batch<'_>) -> (table::Audit, Option<anyhow::Error>) {
        let runner = Runner::new(batch, batch.jobs.of(&self.rows[0].plan));
        let answers = self.rows.iter().enumerate().map(async |(place, row)| {
            let judged = runner.run(row).await;
            let search = match judged.finding.outcome {
                Outcome::Lost => fixing::search(&runner, row, &[], &judged).await,
                _ => Search::default(),
            };
            runner.done.update(|done| done + 1.0 / (self.rows.len() + 2) as f64);
            (place, Answer { judged, search })
        });
        let mut answers: Vec<_> =
            stream::iter(answers).buffer_unordered(runner.jobs).collect().await;
        answers.sort_by_key(|&(place, _)| place);
        let answers: Vec<_> = answers.into_iter().map(|(_, answer)| answer).collect();
        let acks_1 = self.under_acks_1(&runner).await;
        let combined = combining::combine(&runner, &self.rows, &answers).await;

        let (cluster, place) = (self.cluster(), self.advice.place);
        let mut assumed = self.advice.assumed.clone();
        assumed.extend(self.rows.iter().filter(|row| !is_on(row, cluster)).map(|row| {
            format!("{} ran on the cluster that its own file sets up.", row.scenario.name)
        }));
        if acks_1.is_none() {
            assumed.push(format!("Producers use acks={}.", cluster.settings["acks"]));
        }
        let audit = table::Audit {
            format: FORMAT,
            subject: subject(cluster),
            failures: answers.into_iter().zip(&self.rows).map(|(it, row)| it.told(row)).collect(),
            fixes: combined.map(|all| combining::told(all, place, &self.choices, &self.added)),
            assumed,
            acks_1,
            properties: cluster.properties.clone(),
        };
        (audit, runner.into_error())
    }

    /// None unless the producers use `acks=all`.
    async fn under_acks_1(&self, runner: &Runner<'_>) -> Option<Aside> {
        let row = self.rows.iter().find(|row| row.scenario.name == library::LEADER_ISOLATED)?;
        let settings = &self.cluster().settings;
        settings.get("acks").filter(|acks| *acks == "all")?;
        let mut weaker = vec![("acks".into(), "1".into())];
        if settings.get("idempotence").is_some_and(|on| on == "true") {
            weaker.push(("idempotence".into(), "false".into()));
        }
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

fn is_on(row: &Row, cluster: &Description) -> bool {
    let own = row.plan.system.describe();
    (&own.settings, &own.replicas) == (&cluster.settings, &cluster.replicas)
}

fn subject(cluster: &Description) -> String {
    let controllers = match (cluster.voters.len(), cluster.controllers.len()) {
        (0, _) => String::new(),
        (voters, 0) => format!(" ({voters} voting)"),
        (voters, _) => format!(", {}", count(voters as u64, "controller")),
    };
    let nodes = count(cluster.replicas.len() as u64, "node");
    format!("{} {}, {nodes}{controllers}", cluster.name, cluster.version)
}
