//! Makes a lockstep scenario's sends. Each has a process of its own, since it may wait over many
//! steps.

use std::collections::BTreeMap;

use anyhow::Context;
use floodmark_nemesis::Host;
use floodmark_system::client::{SendResult, Sent, sends};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use tokio::task::JoinHandle;

use super::PARTITION;
use super::controls::{Controls, LIMIT};
use crate::cluster::{Halt, Recorder};

/// The sends of a lockstep run, and those that have yet to be answered.
#[derive(Default)]
pub(super) struct Sends {
    last_value: i64,
    /// How many sends each replica has been given since it last started.
    counts: BTreeMap<Host, u64>,
    /// The sends that have no answer yet, oldest first.
    waiting: Vec<Waiting>,
}

/// A send as the history knows it: its process and its value.
#[derive(Clone, Copy)]
struct SendCall {
    process: u64,
    value: i64,
}

impl SendCall {
    fn end(self, recorder: &Recorder, node: Option<Host>, result: SendResult) {
        let completion = Sent { node, result }.completion(PARTITION, &[self.value.into()]);
        recorder.complete(self.process, completion);
    }
}

/// A send that a replica has taken and not yet answered.
struct Waiting {
    call: SendCall,
    replica: Host,
    /// Its place among that replica's sends, from 1.
    number: u64,
    reply: JoinHandle<SendResult>,
}

impl Sends {
    /// Sends the next value to `leader`, and waits until it is appended or refused.
    pub(super) async fn produce(
        &mut self,
        controls: &Controls<'_>,
        leader: Option<Host>,
    ) -> Result<(), Halt> {
        let recorder = &controls.cluster.recorder;
        self.last_value += 1;
        let call = SendCall { process: recorder.new_process(), value: self.last_value };
        recorder.invoke(call.process, sends(PARTITION, [call.value]));
        let Some(replica) = leader else {
            call.end(recorder, None, SendResult::Refused("no-leader".into()));
            return Err(Halt::Refused("there is no running leader".into()));
        };

        let body = serde_json::json!({ "partition": PARTITION.number, "value": call.value });
        let reply =
            tokio::spawn(send(controls.request(Method::POST, &replica, "produce")?.json(&body)));
        let count = self.counts.entry(replica.clone()).or_default();
        *count += 1;
        self.waiting.push(Waiting { call, replica: replica.clone(), number: *count, reply });
        match self.collect(controls, &replica).await?.pop() {
            Some(SendResult::Refused(why)) => {
                Err(Halt::Refused(format!("{replica} answered {why}")))
            }
            _ => Ok(()),
        }
    }

    /// Brings the history up to date with what the replica has reported and answered.
    pub(super) async fn collect(
        &mut self,
        controls: &Controls<'_>,
        replica: &Host,
    ) -> Result<Vec<SendResult>, Halt> {
        let sent = self.counts.get(replica).copied().unwrap_or_default();
        let unanswered = controls.catch_up(replica, sent).await?;
        self.finish(&controls.cluster.recorder, replica, &unanswered).await
    }

    /// Ends the sends that were waiting on a replica that has been killed.
    pub(super) async fn orphan(&mut self, recorder: &Recorder, replica: &Host) -> Result<(), Halt> {
        self.counts.remove(replica);
        self.finish(recorder, replica, &[]).await.map(drop)
    }

    /// Ends the sends that were never answered.
    pub(super) fn abandon(self, recorder: &Recorder) {
        for send in self.waiting {
            send.reply.abort();
            send.call.end(
                recorder,
                Some(send.replica),
                SendResult::Unknown("never-answered".into()),
            );
        }
    }

    async fn finish(
        &mut self,
        recorder: &Recorder,
        replica: &Host,
        except: &[u64],
    ) -> Result<Vec<SendResult>, Halt> {
        let is_over = |send: &mut Waiting| {
            send.replica == *replica && except.binary_search(&send.number).is_err()
        };
        let mut results = Vec::new();
        for send in self.waiting.extract_if(.., is_over).collect::<Vec<_>>() {
            let reply = tokio::time::timeout(LIMIT, send.reply).await;
            let result =
                reply.with_context(|| format!("{replica}'s answer to a send never arrived"))??;
            send.call.end(recorder, Some(send.replica), result.clone());
            results.push(result);
        }
        Ok(results)
    }
}

/// Makes one send, with no time limit. It ends when it is answered, its replica is killed or the
/// run closes.
async fn send(request: RequestBuilder) -> SendResult {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Reply {
        Error { error: String, definite: bool },
        Ack { offset: Option<u64>, epoch: u64 },
    }
    match async { request.send().await?.json().await }.await {
        Ok(Reply::Ack { offset: Some(offset), epoch }) => {
            SendResult::Acknowledged { offset, epoch: Some(epoch) }
        }
        Ok(Reply::Ack { offset: None, .. }) => SendResult::Unknown("not-acknowledged".into()),
        Ok(Reply::Error { error, definite: true }) => SendResult::Refused(error),
        Ok(Reply::Error { error, definite: false }) => SendResult::Unknown(error),
        Err(_) => SendResult::Unknown("connection-lost".into()),
    }
}
