//! Finds the properties that a release defines, from the tables that its own classes print for
//! Kafka's manual.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use regex_lite::Regex;

use super::Runtime;

/// The type of each property that a release defines, such as `password`, by the property's name.
pub type Definitions = BTreeMap<String, String>;

/// The times that a broker takes and its manual leaves out, each with the first release that has it.
const UNLISTED: [(&str, (u32, u32)); 2] =
    [("log.initial.task.delay.ms", (3, 8)), ("producer.id.expiration.check.interval.ms", (3, 4))];

impl Runtime {
    pub fn broker_properties(&self) -> Result<Definitions> {
        let mut all = self.definitions("kafka.server.KafkaConfig")?;
        let known = UNLISTED
            .iter()
            .filter(|(_, (major, minor))| self.release().is_at_least(*major, *minor));
        all.extend(known.map(|(name, _)| (name.to_string(), "long".into())));
        Ok(all)
    }

    pub fn topic_properties(&self) -> Result<Definitions> {
        let has_moved = self.release().is_at_least(3, 5);
        let package = if has_moved { "org.apache.kafka.storage.internals" } else { "kafka" };
        self.definitions(&format!("{package}.log.LogConfig"))
    }

    fn definitions(&self, class: &str) -> Result<Definitions> {
        self.remembered(&format!("{class}.json"), || {
            let definitions = read(&self.run("list its properties", &[&class])?);
            ensure!(!definitions.is_empty(), "Kafka {} listed no properties", self.release());
            Ok(definitions)
        })
    }
}

/// Reads the properties out of the manual's HTML. Up to 2.3 each is a row, in 2.4 an item of a
/// list, and later a heading over a table.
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
