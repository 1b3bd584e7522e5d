//! What floodmark reads from Kafka: records, replies and lines of output.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/system/kafka/observe/elections.rs"]
mod elections;
#[path = "../../src/system/kafka/install/release.rs"]
mod install;
#[path = "../../src/system/kafka/observe/lines.rs"]
mod lines;
#[path = "../../src/system/kafka/records.rs"]
mod records;
#[path = "../../src/system/kafka/wire.rs"]
mod wire;
#[path = "../../src/system/kafka/observe/zookeeper.rs"]
mod zookeeper;

/// The same modules, by the paths that they know each other by.
mod system {
    pub(crate) mod kafka {
        pub(crate) use crate::TOPIC;
        pub(crate) mod records {
            pub(crate) use crate::records::*;
        }
        pub(crate) mod wire {
            pub(crate) use crate::wire::*;
        }
        pub(crate) mod server {
            pub(crate) fn replica(id: i32) -> Option<String> {
                (id > 0).then(|| format!("n{id}"))
            }
        }
    }
}

use elections::{Elections, Standing};

const TOPIC: &str = "log";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // A broker may cut its last batch anywhere, and that must cost only whole records from the end.
    if let Some(all) = records::read_records(data) {
        let fewer = records::read_records(&data[..data.len() * 2 / 3]).unwrap();
        assert!(all.starts_with(&fewer));
    }
    for version in [3, 4, 11] {
        wire::read_reply(data, version);
    }
    zookeeper::read_reply(data);

    let mut elections = Elections::default();
    for line in String::from_utf8_lossy(data).lines() {
        if let Some((key, lines::Mark::Change(text))) = lines::read(line) {
            elections.replay(key, &text);
            assert_eq!(elections.replay(key, &text), None);
        }
    }
});
