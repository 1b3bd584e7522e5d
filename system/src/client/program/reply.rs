//! Reads a line that a client program prints, and checks it against the call that it must complete.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use floodmark_history::{Key, Op, Phase, Step, Value};
use floodmark_nemesis::Host;
use serde::Deserialize;
use serde_json::{Value as Json, from_value, json};

use crate::client::Completion;
use crate::{Logs, secrets};

/// The brokers and partitions that a program's reply may refer to.
pub(super) struct ClusterAddresses {
    /// Each broker's address, and its node.
    pub(super) nodes: Vec<(String, Host)>,
    pub(super) logs: Logs,
}

/// One line that a client program prints, to complete a call.
#[derive(Deserialize)]
pub(super) struct Reply {
    #[serde(rename = "type")]
    outcome: Outcome,
    pub(super) process: u64,
    pub(super) f: String,
    #[serde(default)]
    value: Json,
    error: Option<String>,
    node: Option<String>,
    fatal: Option<bool>,
}

/// The `type` of a program's reply.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Ok,
    Fail,
    Info,
}

impl Reply {
    pub(super) fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }

    pub(super) fn completion(self, call: &Op, cluster: &ClusterAddresses) -> Result<Completion> {
        let find = |address: &String| cluster.nodes.iter().find(|(known, _)| known == address);
        let node = self.node.as_ref().map(|it| find(it).context("`node` is none of the brokers"));
        let node = node.transpose()?.map(|(_, host)| host.clone());
        let mut completion = Completion {
            error: self.error.map(|error| secrets::mask(&error).into_owned()),
            is_fatal: self.fatal == Some(true),
            ..Completion::ok(call.clone(), node)
        };
        let is_ok = self.outcome == Outcome::Ok;
        completion.phase = match self.outcome {
            Outcome::Ok => Phase::Ok,
            Outcome::Fail => Phase::Fail,
            Outcome::Info => Phase::Info,
        };
        if call.name() == "poll" && is_ok {
            completion.op = Op::Steps(vec![polled(self.value, cluster)?]);
        } else if call.name() == "send" && (is_ok || !self.value.is_null()) {
            let answers: Vec<Json> =
                from_value(self.value).context("`value` is no list of steps")?;
            ensure!(answers.len() == call.steps().len(), "it has other sends than the call");
            let steps = call.steps().iter().zip(answers).map(|(asked, answer)| sent(asked, answer));
            let steps = steps.collect::<Result<Vec<_>>>()?;
            let placed = steps.iter().filter(|step| matches!(step, Step::Sent { .. })).count();
            ensure!(
                placed == 0 || self.outcome != Outcome::Fail,
                "a send that failed has an offset"
            );
            let steps = steps.into_iter().map(|step| match step {
                Step::Send { key, value } if is_ok => Step::Sent { key, offset: None, value },
                step => step,
            });
            completion.op = Op::Steps(steps.collect());
        }
        Ok(completion)
    }
}

fn sent(asked: &Step, answer: Json) -> Result<Step> {
    let Step::Send { key, value } = asked else { bail!("the call has no send there") };
    let offset = &answer[2][0];
    let is_unknown = offset.is_null() || *offset == -1;
    ensure!(
        answer == json!(asked)
            || (answer == json!(["send", key, [offset, value]]) && (is_unknown || offset.is_u64())),
        "{answer} is no answer to {}; write [\"send\", partition, [offset, value]]",
        json!(asked)
    );
    Ok(match checked(offset.as_u64())? {
        None => asked.clone(),
        offset => Step::Sent { key: key.clone(), offset, value: value.clone() },
    })
}

fn checked(offset: Option<u64>) -> Result<Option<u64>> {
    ensure!(offset <= Some(i64::MAX.cast_unsigned()), "an offset is too large");
    Ok(offset)
}

fn polled(value: Json, cluster: &ClusterAddresses) -> Result<Step> {
    type Batches = BTreeMap<Key, Vec<(u64, Value)>>;
    let shape = "write a poll's `value` as [[\"poll\", {\"partition\": [[offset, value], ...]}]]";
    let steps = from_value::<[(String, Batches); 1]>(value).ok();
    let [(_, mut batches)] = steps.filter(|[(verb, _)]| verb == "poll").context(shape)?;
    batches.retain(|_, records| !records.is_empty());
    for (key, records) in &batches {
        ensure!(cluster.logs.find(key).is_some(), "there is no partition {key}");
        checked(records.iter().map(|(offset, _)| *offset).max())?;
    }
    Ok(Step::Polled(batches.into_iter().collect()))
}
