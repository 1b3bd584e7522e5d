//! One record's send, as the history has it.

use floodmark_checker::internal::{Body, Call, Op, Phase, Step};

use crate::system::Fate;

#[derive(Clone, Copy)]
pub(crate) struct SendCall {
    pub(crate) process: u64,
    pub(crate) key: u32,
    pub(crate) value: i64,
}

impl SendCall {
    pub(crate) fn start(self) -> Body {
        self.unanswered(Phase::Invoke, None)
    }

    /// `fate` is that of a batch, in which this record had `place`, from 0.
    pub(crate) fn end(self, fate: &Fate, place: u64) -> Body {
        match fate {
            &Fate::Acknowledged { offset, epoch } => {
                let (key, value) = (self.key.into(), self.value.into());
                let op =
                    Op::Steps(vec![Step::Sent { key, offset: offset.checked_add(place), value }]);
                Body::Call(Call { process: self.process, phase: Phase::Ok, op, error: None, epoch })
            }
            Fate::Refused(why) => self.unanswered(Phase::Fail, Some(why.clone())),
            Fate::Unknown(why) => self.unanswered(Phase::Info, Some(why.clone())),
        }
    }

    fn unanswered(self, phase: Phase, error: Option<String>) -> Body {
        let op = Op::Steps(vec![Step::Send { key: self.key.into(), value: self.value.into() }]);
        Body::Call(Call { process: self.process, phase, op, error, epoch: None })
    }
}
