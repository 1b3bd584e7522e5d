//! What the fuzzer holds the readers of Kafka's records, replies and lines to.

use super::observe::metadata::MetadataLog;
use super::observe::{PartitionState, lines};
use super::{records, wire, zookeeper};

pub fn kafka(data: &[u8]) {
    // A broker may cut its last batch anywhere, and that must cost only whole records from the end.
    if let Some(all) = records::read_records(data) {
        let fewer = records::read_records(&data[..data.len() * 2 / 3]).unwrap();
        assert!(all.starts_with(&fewer));
    }
    for version in [3, 4, 10, 11] {
        wire::read_reply(data, version);
    }
    zookeeper::read_reply::<PartitionState>(data);

    let mut log = MetadataLog::default();
    log.replay(data, u64::MAX);
    assert_eq!(log.replay(data, u64::MAX), []);
    for line in String::from_utf8_lossy(data).lines() {
        lines::read(line);
    }
}
