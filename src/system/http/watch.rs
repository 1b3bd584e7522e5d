//! Elections and ISR changes, for a target that serves `/metadata` and does not print them.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use floodmark_checker::internal::{Electorate, Observation};
use floodmark_nemesis::Host;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::HttpConnection;
use super::wire::{Metadata, Partition, call};
use crate::system::Report;

const PERIOD: Duration = Duration::from_millis(50);
const LIMIT: Duration = Duration::from_secs(1);

/// What to learn by asking.
#[derive(Clone, Copy, Default)]
pub(crate) struct Watch {
    pub(crate) elections: bool,
    pub(crate) isr: bool,
}

struct Term {
    leader: String,
    epoch: u64,
    isr: Vec<String>,
}

/// Asks each replica by itself, so that one that is paused holds up no other.
pub(super) async fn watch(connection: &HttpConnection, report: &Report<'_>) {
    let Watch { elections, isr } = connection.dialect.watch;
    if !elections && !isr {
        return;
    }
    let terms = &Mutex::new(HashMap::new());
    let follow = async |host: &Host| {
        loop {
            if let Ok(url) = connection.direct(host, "metadata")
                && let Ok(Metadata { partitions }) = call(connection.http.get(url), LIMIT).await
            {
                let mut terms = terms.lock().unwrap_or_else(PoisonError::into_inner);
                for partition in partitions {
                    match news(connection, &mut terms, host, partition) {
                        Some(event @ Observation::Election { .. }) if elections => {
                            report(host, event)
                        }
                        Some(event @ Observation::IsrChange { .. }) if isr => report(host, event),
                        _ => {}
                    }
                }
            }
            sleep(PERIOD).await;
        }
    };
    let mut followers = Vec::new();
    for replica in connection.replicas.iter() {
        followers.push(follow(&replica.host));
    }
    join_all(followers).await;
}

/// Anyone may tell of a later epoch. Within an epoch, only its leader is believed about the ISR.
fn news(
    connection: &HttpConnection,
    terms: &mut HashMap<u32, Term>,
    teller: &Host,
    Partition { partition, leader, epoch, isr }: Partition,
) -> Option<Observation> {
    let names = || connection.replicas.iter().map(|replica| replica.host.to_string());
    let leader = leader.filter(|leader| names().any(|name| name == *leader))?;
    let epoch = epoch.filter(|_| partition < connection.partitions)?;
    let members = isr.filter(|_| connection.dialect.watch.isr).unwrap_or_default();
    let isr: Vec<String> = names().filter(|name| members.contains(name)).collect();
    let (key, term) = (partition.into(), Term { leader: leader.clone(), epoch, isr: isr.clone() });
    let event = match terms.get(&partition).filter(|known| known.epoch >= epoch) {
        None => Observation::Election { key, leader, epoch, isr, drawn_from: Electorate::Unstated },
        Some(known)
            if (known.epoch, &known.leader) == (epoch, &leader)
                && teller.as_str() == leader
                && known.isr != isr =>
        {
            Observation::IsrChange { key, leader: Some(leader), epoch, isr, elr: Vec::new() }
        }
        Some(_) => return None,
    };
    terms.insert(partition, term);
    Some(event)
}
