//! Reads the `--attach` file, which names a cluster's nodes and the commands that do and undo each
//! fault.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use floodmark_nemesis::commanded::{CommandedFault, Commands};
use floodmark_nemesis::{Host, Link};
use floodmark_system::input::template::{Scope, Template};
use floodmark_system::input::{Scalar, Source, time_up_to};
use floodmark_words::unknown_word;
use serde::Deserialize;
use toml::Spanned;

const FORMAT: u32 = 1;
const KINDS: [&str; 4] = ["kill", "stop", "pause", "partition"];
const USUAL_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_LIMIT: Duration = Duration::from_secs(1800);
const MAX_NODES: usize = 64;

/// A string of the file, which knows its line.
type Text = Spanned<String>;
/// The values that the file gives a node, such as `id` and `host`, for its commands to use.
type Fields = BTreeMap<String, Scalar>;

/// An `--attach` file as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct AttachToml {
    #[serde(rename = "format")]
    _format: Option<u32>,
    bootstrap: String,
    client_properties: Option<PathBuf>,
    timeout: Option<Text>,
    nodes: Spanned<BTreeMap<Text, Fields>>,
    #[serde(default)]
    faults: BTreeMap<Text, FaultCommands>,
}

/// The templates of the commands that inject one kind of fault, and that undo it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FaultCommands {
    r#do: Spanned<Vec<Text>>,
    undo: Spanned<Vec<Text>>,
}

/// An `--attach` file that has been checked, with each command filled in for each node and link.
#[derive(Debug, Default)]
pub(crate) struct ClusterFile {
    pub(super) bootstrap: String,
    pub(super) client_properties: Option<PathBuf>,
    pub(super) folder: PathBuf,
    pub(super) limit: Duration,
    /// Each node, with its broker id if it is a broker.
    pub(super) nodes: Vec<(Host, Option<i32>)>,
    pub(super) faults: BTreeMap<CommandedFault, Commands>,
}

impl ClusterFile {
    pub(super) fn read(path: &Path) -> Result<ClusterFile> {
        let folder = std::path::absolute(path)?.parent().unwrap_or(path).to_owned();
        ClusterFile::parse(&Source::read(path)?, folder)
    }

    pub(crate) fn parse(source: &Source, folder: PathBuf) -> Result<ClusterFile> {
        let layout: AttachToml = source.parse_up_to(FORMAT)?;
        let limit = layout
            .timeout
            .as_ref()
            .map(|it| source.word(it, |text| time_up_to(text, LONGEST_LIMIT)));
        let mut file = ClusterFile {
            bootstrap: layout.bootstrap.clone(),
            client_properties: layout.client_properties.as_ref().map(|it| folder.join(it)),
            limit: limit.transpose()?.unwrap_or(USUAL_LIMIT),
            folder,
            ..ClusterFile::default()
        };
        let nodes = layout.nodes.get_ref();
        if nodes.len() > MAX_NODES {
            return Err(source.error_at(&layout.nodes, format!("give at most {MAX_NODES} nodes")));
        }
        for (name, fields) in nodes {
            file.nodes.push(source.word(name, |name| file.node(name, fields))?);
        }
        for (kind, pair) in &layout.faults {
            let host = |name: &Text| Host::new(name.get_ref());
            let mut add = |fault, names: &[(&str, (&Text, &Fields))]| -> Result<()> {
                file.faults.insert(fault, pair.fill(source, names)?);
                Ok(())
            };
            let on_node = match kind.get_ref().to_lowercase().as_str() {
                "kill" => CommandedFault::Kill,
                "stop" => CommandedFault::Stop,
                "pause" => CommandedFault::Pause,
                "partition" => {
                    let pairs =
                        nodes.iter().flat_map(|from| nodes.iter().map(move |to| (from, to)));
                    for (from, to) in pairs.filter(|(from, to)| from.0 != to.0) {
                        add(
                            CommandedFault::Cut(Link::new(host(from.0), host(to.0))),
                            &[("from.", from), ("to.", to)],
                        )?;
                    }
                    continue;
                }
                other => return Err(source.error_at(kind, unknown_word("fault", other, KINDS))),
            };
            nodes.iter().try_for_each(|node| add(on_node(host(node.0)), &[("", node)]))?;
        }
        Ok(file)
    }

    fn node(&self, name: &str, fields: &Fields) -> Result<(Host, Option<i32>), String> {
        let is_numbered =
            |letter| name.strip_prefix(letter).is_some_and(|it: &str| it.parse::<u8>().is_ok());
        let id = fields
            .get("id")
            .map(|id| id.0.parse().map_err(|_| "a broker's id is a whole number"))
            .transpose()?;
        let has_fitting_name = match id {
            Some(_) => is_numbered('n'),
            None => is_numbered('c') || name == "controller",
        };
        if id.is_some() && self.nodes.iter().any(|(_, other)| *other == id) {
            Err("another node has the same id".into())
        } else if has_fitting_name {
            Ok((Host::new(name), id))
        } else {
            Err("brokers are n1, n2 and so on, each with its `id`; other nodes are controller, or c1, c2 and so on".into())
        }
    }

    /// The faults of this kind, on every node or link.
    pub(super) fn commands_of(
        &self,
        kind: &str,
    ) -> impl Iterator<Item = (&CommandedFault, &Commands)> {
        self.faults.iter().filter(move |(fault, _)| fault.kind() == kind)
    }
}

impl FaultCommands {
    /// Fills in both commands. The templates know each node's fields by their names after that
    /// node's prefix.
    fn fill(&self, source: &Source, nodes: &[(&str, (&Text, &Fields))]) -> Result<Commands> {
        let mut values = BTreeMap::new();
        for (prefix, (name, fields)) in nodes {
            values.insert(format!("{prefix}name"), name.get_ref().clone());
            values.extend(
                fields.iter().map(|(key, value)| (format!("{prefix}{key}"), value.0.clone())),
            );
        }
        let scope = Scope { values: &values, nodes: &[], me: None, it: None };
        let word = |text| {
            source.word(text, |text| {
                Template::parse(text).and_then(|it| it.render(scope)).map_err(|it| it.message)
            })
        };
        let command = |texts: &Spanned<Vec<Text>>, words: Vec<String>| match words.first() {
            Some(program) if !program.is_empty() && !words.concat().contains('\0') => Ok(words),
            _ => Err(source
                .error_at(texts, "a command is a program and its arguments, with no zero byte")),
        };
        let [r#do, undo] = [&self.r#do, &self.undo]
            .map(|texts| command(texts, texts.get_ref().iter().map(word).collect::<Result<_>>()?));
        Ok(Commands { r#do: r#do?, undo: undo? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rest: &str) -> Result<ClusterFile> {
        let text = format!("bootstrap = 'a:1'\n[nodes]\nn1 = {{ id = 7, host = 'a b' }}\n{rest}");
        ClusterFile::parse(&Source::new("f.toml".into(), &text), "/".into())
    }

    #[test]
    fn a_value_stays_one_argument() {
        let file = parse("c1.host = '$(c)'\n[faults.PARTITION]\ndo = ['x', '{{to.host}}', '{{from.name}}']\nundo = ['y']").unwrap();
        let commands: Vec<_> =
            file.commands_of("partition").map(|(_, it)| it.r#do.join("|")).collect();
        assert_eq!(commands, ["x|a b|c1", "x|$(c)|n1"]);
    }

    #[test]
    fn a_mistake_is_found_before_any_command_runs() {
        for (rest, wanted) in [
            ("n2.id = 7", "the same id"),
            ("leader.id = 8", "brokers are n1"),
            ("n2.host = 'b'", "each with its `id`"),
            ("[faults.kill]\ndo = ['x']", "undo"),
            ("[faults.kil]\ndo = ['x']\nundo = ['y']", "did you mean `kill`?"),
            ("[faults.kill]\ndo = ['x']\nundo = []", "a command is a program"),
            ("n2.id = 8\n[faults.kill]\ndo = ['x']\nundo = ['{{host}}']", "host"),
        ] {
            let error = parse(rest).unwrap_err().to_string();
            assert!(error.contains(wanted), "{error}");
        }
    }

    #[test]
    fn the_examples_have_commands_for_every_node() {
        for name in ["ssh", "docker", "kubectl"] {
            let path = format!("{}/../examples/attach/{name}.toml", env!("CARGO_MANIFEST_DIR"));
            let file = ClusterFile::read(Path::new(&path)).unwrap();
            assert_eq!(file.commands_of("kill").count(), 3, "{name}");
            assert_eq!(file.commands_of("partition").count(), 6, "{name}");
        }
    }
}
