//! Fills in the templates of a target file's role, to get what one node runs.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, anyhow};
use floodmark_system::input::template::{Mistake, Scope, Template};
use floodmark_system::input::{Source, is_program};

use super::schema::{ProcessTable, RoleTable, Text};
use super::supervisor::{LaunchPlan, ProcessSpec};

/// The length of `"""` and a line break. It leads into a tag whichever quotes a string has.
const OPENING: usize = 4;

/// Fills in a target file's templates for one node, with errors that point into the file.
pub(super) struct TemplateFiller<'a> {
    pub(super) source: &'a Source,
    pub(super) scope: Scope<'a>,
}

impl TemplateFiller<'_> {
    /// What a node of this role runs. Each program is still as the file names it: see [`locate`].
    pub(super) fn launch_plan(&self, group: &RoleTable, data: PathBuf) -> Result<LaunchPlan> {
        if group.processes.get_ref().is_empty() {
            return Err(self.source.error(group.processes.span().start, "give a process to run"));
        }
        let file = |(name, text): (&Text, &Text)| {
            let path = PathBuf::from(name.get_ref());
            let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
            if !is_inside || path.file_name().is_none() {
                let message = "a file's name is a path within the data folder, with no `..`";
                return Err(self.source.error(name.span().start, message));
            }
            Ok((path, self.fill(text, Template::render)?))
        };
        let jobs = group.processes.get_ref().iter().map(|process| self.job(process));
        Ok(LaunchPlan {
            data,
            clean_stops: Vec::new(),
            files: group.files.iter().map(file).collect::<Result<_>>()?,
            jobs: jobs.collect::<Result<_>>()?,
        })
    }

    fn job(&self, process: &ProcessTable) -> Result<ProcessSpec> {
        let mut words = Vec::new();
        for text in process.command.get_ref() {
            words.extend(self.fill(text, Template::arguments)?);
        }
        let mut env = BTreeMap::new();
        for (name, text) in &process.env {
            if name.get_ref().is_empty() || name.get_ref().contains(['=', '\0']) {
                return Err(self.source.error(name.span().start, "no variable can have this name"));
            }
            env.insert(name.get_ref().clone(), self.fill(text, Template::render)?);
        }
        let error = |message| self.source.error(process.command.span().start, message);
        if words.iter().chain(env.values()).any(|word| word.contains('\0')) {
            return Err(error("a command cannot hold a zero byte"));
        }
        match words.split_first() {
            Some((program, args)) if !program.is_empty() => {
                Ok(ProcessSpec { program: program.into(), args: args.to_vec(), env })
            }
            _ => Err(error("a command begins with the program to run")),
        }
    }

    fn fill<T>(&self, text: &Text, how: fn(&Template, Scope) -> Result<T, Mistake>) -> Result<T> {
        let filled = Template::parse(text.get_ref()).and_then(|parsed| how(&parsed, self.scope));
        filled.map_err(|Mistake { at, message }| {
            let span = text.span();
            self.source.error((span.start + OPENING + at).min(span.end - 1), message)
        })
    }
}

/// Makes each program an absolute path. `here` is the target file's folder. A program that is missing
/// is the machine's fault, not the file's.
pub(super) fn locate(launch_plan: &mut LaunchPlan, here: &Path, target: &str) -> Result<()> {
    for ProcessSpec { program, .. } in &mut launch_plan.jobs {
        let (found, trouble) = if program.components().count() > 1 {
            (Some(here.join(&program)).filter(|path| is_program(path)), "is no executable file")
        } else {
            let folders = std::env::var_os("PATH").unwrap_or_default();
            let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(&program));
            (paths.find(|path| is_program(path)), "is not on PATH; install it")
        };
        let missing = || anyhow!("{target} needs `{}`, which {trouble}", program.display());
        *program = std::path::absolute(found.ok_or_else(missing)?)?;
    }
    Ok(())
}
