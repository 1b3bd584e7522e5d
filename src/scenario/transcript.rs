//! Writes a run as a scenario that stands alone, with every setting and with the steps as they
//! happened.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use floodmark_checker::Kind;
use floodmark_node::Strategy;
use floodmark_system::Description;
use toml::Value;

use super::FORMAT;
use super::expect::{MOST_RUNS, ONCE_IN, OTHERS};
use super::expectation::PROMISED;
use crate::system::Choice;
use crate::workload::Load;

/// The text of a run's `scenario.toml`, which grows as the run goes.
pub(crate) struct Transcript {
    head: String,
    /// Each step, and a note on what it did.
    steps: Vec<(String, String)>,
    tail: String,
    /// The file that is kept current, and where in it the next step goes.
    draft: Option<(File, u64)>,
}

impl Transcript {
    /// Starts with the steps that are known, so that a run that is cut off still leaves all of them.
    /// A run with no `load` is in lockstep.
    pub(crate) fn new(
        title: &str,
        about: &str,
        target: &Description,
        load: Option<Load>,
        steps: Vec<String>,
    ) -> Self {
        let mode = if load.is_some() { "live" } else { "lockstep" };
        let mut head = format!("format = {FORMAT}\n");
        for (key, text) in
            [("title", title), ("about", about)].into_iter().filter(|(_, text)| !text.is_empty())
        {
            head += &format!("{key} = {}\n", Value::from(text));
        }
        if target.name != Choice::default().to_string() {
            head += &format!("target = {}\n", Value::from(target.name.as_str()));
        }
        head += &format!("mode = \"{mode}\"\nnodes = {}\n", target.topology.replicas().len());

        let settings = target
            .configuration
            .shown_settings()
            .into_iter()
            .map(|(key, value)| (key, typed(&value)));
        let mut tail = format!("\n[settings]\n{}", settings.collect::<toml::Table>());
        if let Some(load) = load {
            tail += &format!(
                "\n[workload]\nclients = {}\nrate = {}\nbatch = {}\n",
                load.clients, load.rate, load.batch
            );
            tail.extend(load.kind.stated().map(|kind| format!("kind = \"{kind}\"\n")));
        }
        Transcript {
            head,
            steps: steps.into_iter().map(|step| (step, String::new())).collect(),
            tail,
            draft: None,
        }
    }

    /// Gives the scenario a seed of its own.
    pub(crate) fn pin_seed(&mut self, seed: u64) {
        self.head += &format!("seed = {seed}\n");
    }

    /// Makes the scenario a regression test against `kind`. A comment says how to expect `kind`
    /// instead, once in so many runs if it shows only by chance.
    pub(crate) fn guarding(
        mut self,
        target: &Description,
        kind: Kind,
        allows_others: bool,
        once_in: Option<u32>,
    ) -> Self {
        let strategy = target.configuration.strategy().unwrap_or(OTHERS);
        // A target file may have a setting of that name, with values of its own.
        let strategy = if strategy.parse::<Strategy>().is_ok() { strategy } else { OTHERS };
        let kinds = if allows_others { format!("\"{PROMISED}\"") } else { String::new() };
        self.tail += "\n[expect]\n";
        if strategy != OTHERS {
            // `compare` tries every strategy, and the unsafe ones would stay red after a fix.
            self.tail += &format!("{OTHERS} = [\"{PROMISED}\"]\n");
        }
        self.tail += &format!(
            "# A regression test: `compare` and `nightly` are red when {kind} shows.\n\
             {strategy} = [{kinds}]\n\
             # To document the failure, and be red when it no longer shows, write in place of that:\n\
             # {strategy} = [\"{kind}\"]\n"
        );
        self.tail.extend(once_in.map(|runs| format!("# {ONCE_IN} = {}\n", runs.min(MOST_RUNS))));
        self
    }

    pub(crate) fn len(&self) -> usize {
        self.steps.len()
    }

    /// Writes it to `path`, and each new step as it comes, so that a run that is killed leaves it too.
    pub(crate) fn keep_in(&mut self, path: &Path) -> io::Result<()> {
        let file = File::create(path)?;
        let text = self.to_toml();
        file.write_all_at(text.as_bytes(), 0)?;
        self.draft = Some((file, (text.len() - self.ending().len()) as u64));
        Ok(())
    }

    /// Notes what the step at `index` did. An index past the end adds the step.
    pub(crate) fn note(&mut self, index: usize, step: &impl ToString, note: String) {
        if let Some((_, known)) = self.steps.get_mut(index) {
            return *known = note;
        }
        let step = (step.to_string(), note);
        let ending = self.ending();
        if let Some((file, end)) = &mut self.draft {
            // A disk that fails shows when the run writes the whole file, at its end.
            let line = line(&step);
            file.write_all_at((line.clone() + &ending).as_bytes(), *end).ok();
            *end += line.len() as u64;
        }
        self.steps.push(step);
    }

    fn ending(&self) -> String {
        format!("]\n{}", self.tail)
    }

    pub(crate) fn to_toml(&self) -> String {
        let steps: String = self.steps.iter().map(line).collect();
        format!("{}steps = [\n{steps}{}", self.head, self.ending())
    }
}

fn line((step, note): &(String, String)) -> String {
    let step = format!("  {},", Value::from(step.as_str()));
    match note.replace(char::is_control, " ") {
        note if note.is_empty() => step + "\n",
        note => format!("{step:<52} # {note}\n"),
    }
}

/// A setting's value as a person would write it in TOML.
fn typed(text: &str) -> Value {
    let plain = text.parse().map(Value::Boolean).or_else(|_| text.parse().map(Value::Integer));
    plain.ok().filter(|value| value.to_string() == text).unwrap_or_else(|| text.into())
}
