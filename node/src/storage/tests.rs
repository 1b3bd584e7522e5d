//! Tests what a replica's storage recovers, and what it refuses, after kills, torn writes and
//! damage.

use std::fs;
use std::path::Path;

use serde_json::value::RawValue;
use tempfile::TempDir;

use super::*;
use crate::config::Config;
use crate::epochs::EpochCache;
use crate::error::Fatal;
use crate::event::NodeEvent;
use crate::ids::{Epoch, Incarnation, Offset, PartitionId};
use crate::record::{Origin, Record};
use crate::replica::Recovered;

const PARTITION: PartitionId = PartitionId(0);
const VALUES: [&str; 3] = ["1", r#"{"two": [2]}"#, r#""three""#];

fn open(path: &Path, fsync: bool) -> Result<(ReplicaStore, Recovered), Fatal> {
    let config = Config::of(3, &[("fsync", &fsync.to_string())]);
    ReplicaStore::open(Folder::open(path, "n1", &config)?, &config)
}

fn record(value: &str) -> Record {
    let origin = (value.len() > 1).then_some(Origin { producer: 9, sequence: value.len() as u64 });
    Record { epoch: Epoch(4), origin, value: RawValue::from_string(value.to_owned()).unwrap() }
}

fn filled(fsync: bool) -> (TempDir, ReplicaStore) {
    let folder = TempDir::new().unwrap();
    let (mut store, _) = open(folder.path(), fsync).unwrap();
    store.set_epochs(PARTITION, EpochCache::of(&[(4, 0)]));
    store.append(PARTITION, &VALUES.map(record));
    store.flush().unwrap();
    (folder, store)
}

fn values(store: &ReplicaStore, budget: u64) -> Vec<String> {
    let records = store.read(PARTITION, Offset(0)..Offset(99), budget).unwrap();
    records.iter().map(|record| record.value.get().to_owned()).collect()
}

fn synced_lengths(store: &mut ReplicaStore) -> Vec<u64> {
    let length = |event| match event {
        NodeEvent::Synced { length, .. } => length,
        other => panic!("{other:?}"),
    };
    store.take_syncs().into_iter().map(length).collect()
}

#[test]
fn everything_comes_back_after_a_kill() {
    let (folder, mut store) = filled(false);
    store.truncate(PARTITION, Offset(2)).unwrap();
    store.append(PARTITION, &[record("null")]);
    store.flush().unwrap();
    store.checkpoint(&[Offset(2)]).unwrap();
    drop(store);

    let (store, found) = open(folder.path(), false).unwrap();
    assert_eq!(values(&store, 1000), [VALUES[0], VALUES[1], "null"]);
    assert_eq!(values(&store, 0), [VALUES[0]]);
    let second = &store.read(PARTITION, Offset(1)..Offset(2), 1000).unwrap()[0];
    assert_eq!((second.epoch, second.origin), (Epoch(4), record(VALUES[1]).origin));
    let log = &found.logs[0];
    assert_eq!((found.clean, log.leo, log.hw, log.torn_bytes), (None, Offset(3), Offset(2), 0));
    assert_eq!(log.epochs, EpochCache::of(&[(4, 0)]));
}

#[test]
fn a_log_torn_at_any_byte_keeps_its_whole_records() {
    let (folder, store) = filled(false);
    let ends = [0, 1, 2, 3].map(|offset| store.bytes_below(PARTITION, Offset(offset)));
    drop(store);
    let path = folder.path().join("0.log");
    let whole = fs::read(&path).unwrap();
    for length in 0..whole.len() {
        // Some file systems keep the size, and fill what they lost with zeros.
        let zeros = vec![0; length % 2 * 100];
        fs::write(&path, [&whole[..length], &zeros].concat()).unwrap();
        let (store, found) = open(folder.path(), false).unwrap();
        let kept = ends.iter().rposition(|end| *end <= length as u64).unwrap();
        assert_eq!(values(&store, 1000), VALUES[..kept], "torn at {length}");
        assert_eq!(found.logs[0].torn_bytes, (length + zeros.len()) as u64 - ends[kept]);
        assert_eq!(fs::metadata(&path).unwrap().len(), ends[kept]);
    }
}

#[test]
fn damage_to_any_byte_before_the_last_record_is_an_error_and_drops_nothing() {
    let (folder, store) = filled(false);
    let last_record = store.bytes_below(PARTITION, Offset(2)) as usize;
    drop(store);
    let path = folder.path().join("0.log");
    let whole = fs::read(&path).unwrap();
    for byte in 0..last_record {
        let mut damaged = whole.clone();
        damaged[byte] ^= 0x40;
        fs::write(&path, &damaged).unwrap();
        assert!(matches!(open(folder.path(), false), Err(Fatal::Corrupt { .. })), "byte {byte}");
        assert_eq!(fs::read(&path).unwrap(), damaged);
    }
}

#[test]
fn damage_while_running_is_never_served() {
    let (folder, store) = filled(false);
    let path = folder.path().join("0.log");
    let mut bytes = fs::read(&path).unwrap();
    *bytes.iter_mut().nth_back(1).unwrap() = b'x';
    fs::write(&path, bytes).unwrap();
    let error = store.read(PARTITION, Offset(0)..Offset(3), 1000).unwrap_err();
    assert!(error.to_string().contains("the record at offset 2"), "{error}");
}

#[test]
fn the_marker_counts_once_and_rules_out_a_torn_tail() {
    let (folder, mut store) = filled(false);
    store.sync_all().unwrap();
    store.mark_clean(Incarnation(5)).unwrap();
    let (store, found) = open(folder.path(), false).unwrap();
    assert_eq!(found.clean, Some(Incarnation(5)));
    drop(store);
    let (store, found) = open(folder.path(), false).unwrap();
    assert_eq!(found.clean, None);

    let length = store.bytes_below(PARTITION, Offset(3));
    store.mark_clean(Incarnation(6)).unwrap();
    fs::File::options()
        .write(true)
        .open(folder.path().join("0.log"))
        .unwrap()
        .set_len(length - 1)
        .unwrap();
    assert!(matches!(open(folder.path(), false), Err(Fatal::Corrupt { .. })));
}

#[test]
fn only_real_syncs_are_reported() {
    for fsync in [false, true] {
        let (folder, mut store) = filled(fsync);
        let one = store.bytes_below(PARTITION, Offset(1));
        let three = store.bytes_below(PARTITION, Offset(3));
        assert_eq!(synced_lengths(&mut store), if fsync { vec![0, three] } else { vec![0] });
        drop(store);
        let (mut store, _) = open(folder.path(), fsync).unwrap();
        store.truncate(PARTITION, Offset(1)).unwrap();
        assert_eq!(synced_lengths(&mut store), if fsync { vec![three, one] } else { vec![one] });
    }
}

#[test]
fn a_garbled_checkpoint_is_forgotten_and_a_garbled_epoch_cache_is_an_error() {
    let (folder, store) = filled(false);
    store.checkpoint(&[Offset(2)]).unwrap();
    drop(store);
    fs::write(folder.path().join("checkpoint.json"), "").unwrap();
    assert_eq!(open(folder.path(), false).unwrap().1.logs[0].hw, Offset(0));

    let path = folder.path().join("epochs.json");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("[4,0]", "[5,0]")).unwrap();
    assert!(matches!(open(folder.path(), false), Err(Fatal::Corrupt { .. })));
    fs::remove_file(&path).unwrap();
    assert!(matches!(open(folder.path(), false), Err(Fatal::Corrupt { .. })));
}

/// An unsafe strategy can put a lower epoch after a higher one, and a truncation below it then
/// empties the cache.
#[test]
fn records_with_an_empty_epoch_cache_are_no_corruption() {
    let (folder, mut store) = filled(false);
    store.set_epochs(PARTITION, EpochCache::default());
    store.flush().unwrap();
    drop(store);
    assert_eq!(open(folder.path(), false).unwrap().1.logs[0].leo, Offset(3));
}

#[test]
fn a_folder_serves_one_node() {
    let (folder, store) = filled(false);
    let refusal = |name, nodes| {
        Folder::open(folder.path(), name, &Config::of(nodes, &[])).err().unwrap().to_string()
    };
    assert!(refusal("n1", 3).contains("another node is using"));
    drop(store);
    assert!(refusal("n2", 3).contains("belongs to n1 of n1,n2,n3"));
    assert!(refusal("n1", 2).contains("not to n1 of n1,n2 with"));
}

#[cfg(feature = "fuzz")]
#[test]
fn the_fuzz_target_passes_a_whole_record_and_a_torn_one() {
    super::fuzz::log(b"+\0\0\0\0\0\0\0\0\0true\ntorn");
}
