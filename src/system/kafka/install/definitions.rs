//! The properties that a release defines, as its own classes print them for Kafka's manual.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;

use super::Distribution;

/// Each property's type, such as `password`, by its name.
pub(crate) type Definitions = BTreeMap<String, String>;

impl Distribution {
    pub(crate) fn broker_properties(&self, java: &Path) -> Result<Arc<Definitions>> {
        self.definitions(java, "kafka.server.KafkaConfig")
    }

    pub(crate) fn topic_properties(&self, java: &Path) -> Result<Arc<Definitions>> {
        let has_moved = self.release.is_at_least(3, 5);
        let package = if has_moved { "org.apache.kafka.storage.internals" } else { "kafka" };
        self.definitions(java, &format!("{package}.log.LogConfig"))
    }

    /// Each class is asked once, since a campaign plans thousands of runs.
    fn definitions(&self, java: &Path, class: &str) -> Result<Arc<Definitions>> {
        type Known = HashMap<(PathBuf, String), Arc<Definitions>>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (self.home.clone(), class.to_owned());
        if let Some(definitions) = known.get(&key) {
            return Ok(definitions.clone());
        }
        let failed = || format!("Kafka {} did not list its properties", self.release);
        let mut command = Command::new(java);
        command.args(["-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp"]);
        command.arg(self.class_path()).arg(class).env("LC_ALL", "C.UTF-8");
        let output = command.stdin(Stdio::null()).output().with_context(failed)?;
        let definitions = read(&String::from_utf8_lossy(&output.stdout));
        ensure!(
            output.status.success() && !definitions.is_empty(),
            "{}: {}",
            failed(),
            String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default()
        );
        Ok(known.entry(key).or_insert(Arc::new(definitions)).clone())
    }
}

/// Up to 2.3 each property is a row, in 2.4 an item of a list, and later a heading over a table.
fn read(html: &str) -> Definitions {
    let layouts = [
        r"(?s)<tr>\s*<td>([\w.]+)(?:</td>)+<td>.*?</td><td>(\w+)</td>",
        r"(?s)<b>([a-z][\w.]+)</b>: .*?<b>Type</b>: (\w+)",
        r"(?s)>([\w.]+)</a></h4>.*?<th>Type:</th><td>(\w+)</td>",
    ];
    let under = |layout: &str| -> Definitions {
        let layout = Regex::new(layout).expect("the pattern is well formed");
        layout.captures_iter(html).map(|found| (found[1].into(), found[2].into())).collect()
    };
    layouts.into_iter().map(under).max_by_key(Definitions::len).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_gives_names_and_types() {
        for layout in [
            "<tr>\n<td>NAME</td><td>A <b>b</b>.</td><td>TYPE</td><td>null</td></tr>\n",
            "<tr>\n<td>NAME</td></td><td>A.</td></td><td>TYPE</td></td><td>null</td></td></tr>\n",
            "<li><b>NAME</b>: A.<br/><ul><li><b>Type</b>: TYPE</li><li><b>Default</b>: null</li></ul>\n",
            "<h4><a href=\"#x\">NAME</a></h4>\n<p>A.</p>\n<tr><th>Type:</th><td>TYPE</td></tr>\n",
        ] {
            let all = [("a.key", "password"), ("b.ms", "long")];
            let html = all.map(|(name, kind)| layout.replace("NAME", name).replace("TYPE", kind));
            assert_eq!(read(&html.concat()), all.map(|(a, b)| (a.into(), b.into())).into());
        }
    }
}
