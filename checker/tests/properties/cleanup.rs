//! Simulates one partition that drops records by design, and plants the ways in which that can go
//! wrong. Each flaw has a twin that looks much the same and is correct.

use floodmark_checker::Kind;
use serde_json::{Value as Json, json};

use crate::events::NODES;
use crate::simulation::Dice;

const RETENTION_MS: u64 = 3000;
const TOMBSTONE_RETENTION_MS: u64 = 500;
const RECORD_KEYS: usize = 5;
/// No random write has this key, so nothing hides what is planted on it.
const PLANTED_KEY: usize = 99;
const LEADER: usize = 0;
const FOLLOWER: usize = 1;

/// What is planted just before the run closes.
#[derive(Clone, Copy, Debug, PartialEq, strum::VariantArray)]
pub(crate) enum Plant {
    Nothing,
    StartPassesAYoungRecord,
    StartPassesItByAFastClock,
    StartMovesAfterARefusal,
    StartMovesAfterARequestInDoubt,
    LastValueIsCompacted,
    LastValueGoesWithATombstoneInDoubt,
    FollowerLacksALastValue,
    FollowerLacksASupersededValue,
    YoungTombstoneIsDropped,
    FollowerMissesATombstone,
    OneReadMissesATombstone,
    FollowerMissesAnOverwrite,
    RecordOutlivesItsTopic,
    LateSendLandsInTheNewTopic,
}

impl Plant {
    /// The anomaly that it must give. With none, the run must be valid.
    pub(crate) fn anomaly(self) -> Option<Kind> {
        use Plant::*;
        match self {
            StartPassesAYoungRecord | StartMovesAfterARefusal => Some(Kind::LostWrite),
            LastValueIsCompacted | YoungTombstoneIsDropped => Some(Kind::LostWrite),
            FollowerLacksALastValue => Some(Kind::ReplicaDivergence),
            FollowerMissesATombstone | FollowerMissesAnOverwrite | RecordOutlivesItsTopic => {
                Some(Kind::Resurrected)
            }
            Nothing
            | StartPassesItByAFastClock
            | StartMovesAfterARequestInDoubt
            | LastValueGoesWithATombstoneInDoubt
            | FollowerLacksASupersededValue
            | OneReadMissesATombstone
            | LateSendLandsInTheNewTopic => None,
        }
    }
}

#[derive(Clone)]
struct Record {
    offset: u64,
    record_key: usize,
    value: String,
    is_tombstone: bool,
    sent_ms: u64,
}

#[derive(Default)]
struct Replica {
    start: u64,
    records: Vec<Record>,
}

/// A partition with two replicas and one consumer, and the history that they have made.
#[derive(Default)]
struct CleanedLog {
    lines: Vec<String>,
    now_ms: u64,
    replicas: [Replica; 2],
    end: u64,
    values: u64,
    processes: u64,
    /// The consumer's process, and its position.
    consumer: (u64, u64),
    /// A record that the follower's first read at the end has, and its second lacks.
    seen_once: Option<Record>,
}

/// The lines of a history of these `moves`, with `plant` after them.
pub(crate) fn history(moves: &[u64], plant: Plant) -> Vec<String> {
    let mut log = CleanedLog::default();
    let cleanup =
        json!({"retention-ms": RETENTION_MS, "tombstone-retention-ms": TOMBSTONE_RETENTION_MS});
    log.observe(
        LEADER,
        "run-start",
        json!({"format": 1, "nodes": NODES, "keys": [0], "cleanup": cleanup}),
    );
    log.write(0, false, "ok");
    log.poll(1);
    moves.iter().for_each(|&choices| log.advance(&mut Dice(choices)));
    log.plant(plant);
    log.close()
}

impl CleanedLog {
    fn emit(&mut self, mut event: Json) {
        self.now_ms += 1;
        event["time"] = json!(self.now_ms * 1_000_000);
        self.lines.push(event.to_string());
    }

    fn observe(&mut self, replica: usize, f: &str, value: Json) {
        let node = NODES[replica];
        self.emit(
            json!({"type": "info", "process": "observer", "node": node, "f": f, "value": value}),
        );
    }

    fn new_process(&mut self) -> u64 {
        self.processes += 1;
        self.processes
    }

    fn advance(&mut self, dice: &mut Dice) {
        let replica = dice.below(2);
        match dice.below(20) {
            0..=8 => {
                let outcome =
                    ["ok", "ok", "ok", "info", "info, and not appended", "fail"][dice.below(6)];
                self.write(dice.below(RECORD_KEYS), dice.one_in(3), outcome);
            }
            9..=11 => self.poll(1 + dice.below(4)),
            12..=13 => self.now_ms += dice.below(1500) as u64,
            14..=15 => self.compact(replica),
            16..=17 => {
                let now_ms = self.now_ms;
                let records = self.replicas[replica].records.iter();
                let expired = records.take_while(|it| it.sent_ms + RETENTION_MS <= now_ms).last();
                self.move_start(replica, expired.map_or(0, |it| it.offset + 1));
            }
            18 => {
                let before = dice.below(self.end as usize + 1) as u64;
                self.observe(LEADER, "delete-records", json!({"key": 0, "before": before}));
                // The request may reach neither replica, or only the leader.
                (0..dice.below(3)).for_each(|replica| self.move_start(replica, before));
            }
            _ => self.recreate(),
        }
    }

    fn write(&mut self, record_key: usize, is_tombstone: bool, outcome: &str) -> Record {
        self.values += 1;
        let value = format!("k{record_key}{}{}", if is_tombstone { '-' } else { '=' }, self.values);
        let process = self.new_process();
        let asked = json!([["send", 0, value]]);
        self.emit(json!({"type": "invoke", "process": process, "f": "send", "value": asked}));
        let record =
            Record { offset: self.end, record_key, value, is_tombstone, sent_ms: self.now_ms };
        if ["ok", "info"].contains(&outcome) {
            self.append(record.clone());
        }
        let answer = if outcome == "ok" {
            json!([["send", 0, [record.offset, record.value]]])
        } else {
            asked
        };
        let phase = outcome.split(',').next();
        self.emit(json!({"type": phase, "process": process, "f": "send", "value": answer}));
        record
    }

    fn append(&mut self, record: Record) {
        self.end = record.offset + 1;
        self.replicas.iter_mut().for_each(|replica| replica.records.push(record.clone()));
    }

    /// The consumer goes on from wherever the leader's next record is.
    fn poll(&mut self, most: usize) {
        let (process, position) = self.consumer;
        let unread = self.replicas[LEADER].records.iter().filter(|it| it.offset >= position);
        let records: Vec<_> = unread.take(most).map(|it| (it.offset, it.value.clone())).collect();
        self.consumer.1 = records.last().map_or(position, |last| last.0 + 1);
        self.emit(json!({"type": "invoke", "process": process, "f": "poll", "value": [["poll"]]}));
        self.emit(json!({"type": "ok", "process": process, "f": "poll", "value": [["poll", {"0": records}]]}));
    }

    /// Drops every record that is superseded, and every tombstone that is old enough.
    fn compact(&mut self, replica: usize) {
        let all = self.replicas[replica].records.clone();
        let now_ms = self.now_ms;
        self.replicas[replica].records.retain(|record| {
            let is_last = all
                .iter()
                .all(|it| it.record_key != record.record_key || it.offset <= record.offset);
            is_last && !(record.is_tombstone && record.sent_ms + TOMBSTONE_RETENTION_MS <= now_ms)
        });
    }

    fn move_start(&mut self, replica: usize, offset: u64) {
        if offset > self.replicas[replica].start {
            self.replicas[replica].start = offset;
            self.replicas[replica].records.retain(|record| record.offset >= offset);
            self.observe(replica, "log-start", json!({"key": 0, "offset": offset}));
        }
    }

    fn recreate(&mut self) {
        self.replicas = Default::default();
        self.end = 0;
        self.consumer = (self.new_process(), 0);
        self.observe(LEADER, "recreated", json!({"key": 0}));
    }

    fn remove(&mut self, replicas: &[usize], record: &Record) {
        for &replica in replicas {
            self.replicas[replica].records.retain(|it| it.offset != record.offset);
        }
    }

    fn plant(&mut self, plant: Plant) {
        use Plant::*;
        const BOTH: &[usize] = &[LEADER, FOLLOWER];
        let value = self.write(PLANTED_KEY, false, "ok");
        let request = json!({"key": 0, "before": self.end});
        match plant {
            Nothing | StartPassesAYoungRecord => {}
            StartPassesItByAFastClock => {
                let fault = json!({"id": 1, "step": "clock n1 +1h", "nodes": ["n1"], "effect": "hindered", "clock-shift-s": 3600});
                self.emit(
                    json!({"type": "info", "process": "nemesis", "f": "clock", "value": fault}),
                );
            }
            StartMovesAfterARefusal => {
                self.observe(LEADER, "delete-records", request);
                self.observe(
                    LEADER,
                    "delete-records",
                    json!({"key": 0, "before": self.end, "refused": true}),
                );
            }
            StartMovesAfterARequestInDoubt => self.observe(LEADER, "delete-records", request),
            LastValueIsCompacted => self.remove(BOTH, &value),
            FollowerLacksALastValue => self.remove(&[FOLLOWER], &value),
            FollowerLacksASupersededValue => {
                self.write(PLANTED_KEY, false, "ok");
                self.remove(&[FOLLOWER], &value);
            }
            FollowerMissesAnOverwrite => {
                let later = self.write(PLANTED_KEY, false, "ok");
                self.remove(&[FOLLOWER], &later);
            }
            LastValueGoesWithATombstoneInDoubt | YoungTombstoneIsDropped => {
                let is_young = plant == YoungTombstoneIsDropped;
                let tombstone = self.write(PLANTED_KEY, true, if is_young { "ok" } else { "info" });
                self.now_ms += if is_young { 0 } else { TOMBSTONE_RETENTION_MS };
                [value, tombstone].iter().for_each(|record| self.remove(BOTH, record));
            }
            FollowerMissesATombstone | OneReadMissesATombstone => {
                let tombstone = self.write(PLANTED_KEY, true, "ok");
                self.now_ms += TOMBSTONE_RETENTION_MS;
                self.compact(LEADER);
                self.remove(&[FOLLOWER], &tombstone);
                self.seen_once = (plant == OneReadMissesATombstone).then_some(value);
            }
            RecordOutlivesItsTopic => {
                self.recreate();
                self.append(value);
            }
            LateSendLandsInTheNewTopic => {
                let late = self.write(PLANTED_KEY, false, "info, and not appended");
                self.recreate();
                self.append(Record { offset: 0, ..late });
            }
        }
        if format!("{plant:?}").starts_with("Start") {
            BOTH.iter().for_each(|&replica| self.move_start(replica, self.end));
        }
    }

    fn close(mut self) -> Vec<String> {
        self.observe(LEADER, "step", json!({"number": 1, "text": "heal", "closing": true}));
        self.write(PLANTED_KEY + 1, false, "ok");
        self.consumer = (self.new_process(), 0);
        for phase in ["invoke", "ok"] {
            let process = self.consumer.0;
            self.emit(json!({"type": phase, "process": process, "f": "assign", "value": [0], "seek-to-beginning?": true}));
        }
        self.poll(usize::MAX);
        self.observe(LEADER, "final-read", json!({"key": 0, "complete": true}));
        [LEADER, FOLLOWER].into_iter().for_each(|replica| self.read_log(replica));
        if let Some(record) = self.seen_once.take() {
            self.remove(&[FOLLOWER], &record);
        }
        [LEADER, FOLLOWER].into_iter().for_each(|replica| self.read_log(replica));
        self.observe(LEADER, "run-end", json!({"outcome": "complete"}));
        self.lines
    }

    fn read_log(&mut self, replica: usize) {
        let Replica { start, records } = &self.replicas[replica];
        let records: Json = records.iter().map(|it| json!([it.offset, it.value, 0])).collect();
        let log = json!({
            "key": 0, "final": true, "leader": replica == LEADER, "log-start": start,
            "high-watermark": self.end, "records": records, "complete": true,
        });
        self.observe(replica, "replica-log", log);
    }
}
