//! What the `"nemesis"` process writes.

use serde::{Deserialize, Serialize};

/// A nemesis event of floodmark's own. The variant is the event's `f`, and its content the `value`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "f", content = "value", rename_all = "kebab-case")]
pub enum Nemesis {
    Kill(Fault),
    Stop(Fault),
    Pause(Fault),
    PowerOff(Fault),
    Wipe(Fault),
    Partition(Fault),
    Delay(Fault),
    /// These three hit the share of packets that their `step` gives.
    Loss(Fault),
    Reorder(Fault),
    Duplicate(Fault),
    /// Leadership moves to the one node named.
    Transfer(Fault),
    /// Lockstep: the controller takes a running node out of the ISR.
    Evict(Fault),
    /// Lockstep: the node never gets the reply to its fetch.
    DropReply(Fault),
    /// Undoes a kill, a stop, a power loss or a wipe of the nodes named.
    Start(Undo),
    /// Undoes a pause of the nodes named.
    Resume(Undo),
    /// Undoes every network fault.
    Heal(Undo),
    /// A fault's effect was seen. A fault without a proof does not count.
    Proof(Proof),
}

impl Nemesis {
    /// The fault, if this event injects one.
    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Nemesis::Kill(fault)
            | Nemesis::Stop(fault)
            | Nemesis::Pause(fault)
            | Nemesis::PowerOff(fault)
            | Nemesis::Wipe(fault)
            | Nemesis::Partition(fault)
            | Nemesis::Delay(fault)
            | Nemesis::Loss(fault)
            | Nemesis::Reorder(fault)
            | Nemesis::Duplicate(fault)
            | Nemesis::Transfer(fault)
            | Nemesis::Evict(fault)
            | Nemesis::DropReply(fault) => Some(fault),
            Nemesis::Start(_) | Nemesis::Resume(_) | Nemesis::Heal(_) | Nemesis::Proof(_) => None,
        }
    }
}

/// Written just before the fault is injected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Fault {
    /// Counts from 1 within a run.
    pub id: u64,
    /// The scenario step, such as `kill leader`.
    pub step: String,
    /// The nodes hit. For a network fault, those on the first side.
    pub nodes: Vec<String>,
    /// The directed links hit, as (from, to). The workload's end is named `clients`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_ms: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Undo {
    pub step: String,
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proof {
    /// The fault's `id`.
    pub id: u64,
    /// What was seen, such as `n1 is gone` or `312 bytes held back`.
    pub evidence: String,
}
