//! What the fuzzer holds the readers of Kafka's records, replies and lines to.

use super::observe::elections::Elections;
use super::observe::{lines, zookeeper};
use super::{records, wire};

pub fn kafka(data: &[u8]) {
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
        if let Some((partition, lines::Mark::Change(text))) = lines::read(line) {
            elections.replay(partition, &text);
            assert_eq!(elections.replay(partition, &text), None);
        }
    }
}
