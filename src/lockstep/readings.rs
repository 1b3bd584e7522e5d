//! What a lockstep run reads after each step: the log as a consumer sees it, and as each replica holds it.

use floodmark_history::{Observation, ReplicaLog};
use floodmark_nemesis::Host;
use floodmark_system::client::{Completion, Fetched, poll, rewind};
use floodmark_system::{LogPage, Record};
use serde::Deserialize;

use super::PARTITION;
use super::controls::Controls;
use crate::cluster::Halt;

const PAGE_RECORDS: usize = 5000;

/// Has `process` rewind and read all that the leader shows. Returns the offset that it reached.
pub(super) async fn consume(
    controls: &Controls<'_>,
    process: u64,
    leader: &Host,
) -> Result<u64, Halt> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Page {
        records: Vec<Record>,
        high_watermark: u64,
    }
    let recorder = &controls.cluster.recorder;
    recorder.invoke(process, rewind(PARTITION));
    recorder.complete(process, Completion::ok(rewind(PARTITION), None));
    let mut position = 0;
    loop {
        recorder.invoke(process, poll());
        let page: Page =
            controls.get(leader, &format!("fetch?offset={position}&max={PAGE_RECORDS}")).await?;
        position += page.records.len() as u64;
        let is_last = page.records.is_empty() || position >= page.high_watermark;
        let polled = Fetched { node: leader.clone(), records: page.records }.completion(PARTITION);
        recorder.complete(process, polled.clone());
        if is_last {
            return Ok(position);
        }
    }
}

/// Records the log of each running replica. Only the controller's leader is marked as leading.
pub(super) async fn record_logs(
    controls: &Controls<'_>,
    leader: Option<&Host>,
    is_final: bool,
) -> Result<(), Halt> {
    for replica in controls.running() {
        let mut position = 0;
        let mut is_last = false;
        while !is_last {
            let page: LogPage = controls
                .get(&replica, &format!("log?offset={position}&max={PAGE_RECORDS}"))
                .await?;
            position += page.records.len() as u64;
            is_last = page.records.is_empty() || position >= page.leo;
            let piece = ReplicaLog {
                key: PARTITION.into(),
                is_final,
                leader: leader == Some(&replica),
                log_start: page.log_start,
                high_watermark: page.high_watermark,
                records: page
                    .records
                    .into_iter()
                    .map(|record| (record.offset, record.value, record.epoch))
                    .collect(),
                complete: position >= page.leo,
            };
            controls.cluster.recorder.observe(Some(&replica), Observation::ReplicaLog(piece));
        }
    }
    Ok(())
}
