//! As much of a request and its reply as a story needs.

use bytes::Buf;
use floodmark_history::{Request, Stage};
use floodmark_nemesis::Host;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::ApiKey;

use crate::system::kafka::records::{sized, take, unsigned_varint};
use crate::system::kafka::wire::LENGTH;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) api: ApiKey,
    version: i16,
    correlation: i32,
}

pub(super) fn name_of(api: ApiKey) -> String {
    format!("{api:?}")
}

impl Header {
    pub(super) fn read(frame: &[u8]) -> Option<Header> {
        let mut bytes = frame.get(LENGTH..)?;
        let api = bytes.try_get_i16().ok()?.try_into().ok()?;
        Some(Header {
            api,
            version: bytes.try_get_i16().ok()?,
            correlation: bytes.try_get_i32().ok()?,
        })
    }

    /// Whether its strings are compact, and its headers end in tagged fields.
    fn is_flexible(self) -> bool {
        self.api.request_header_version(self.version) > 1
    }

    pub(super) fn describe(self, frame: &[u8], fault: u64, from: &Host) -> Request {
        let (transactional_id, asks) = self.transaction(frame).unzip();
        let (api, from, asks) = (name_of(self.api), from.to_string(), asks.flatten());
        Request { fault, stage: Stage::Held, api, from, transactional_id, asks, error: None }
    }

    /// The transactional id, of a request that begins with one, and how an `EndTxn` ends it.
    fn transaction(self, frame: &[u8]) -> Option<(String, Option<String>)> {
        use ApiKey::*;
        let has_id = matches!(
            (self.api, self.version),
            (EndTxn | InitProducerId | AddOffsetsToTxn | TxnOffsetCommit, _)
                | (Produce, 3..)
                | (AddPartitionsToTxn, ..4)
        );
        let bytes = &mut frame.get(LENGTH + 8..).filter(|_| has_id)?;
        let _client = text(bytes, false)?;
        self.skip_tags(bytes)?;
        let id = text(bytes, self.is_flexible()).filter(|id| !id.is_empty())?;
        // After the producer's id and epoch.
        let commits = bytes.get(10).filter(|_| self.api == EndTxn);
        let asks = commits.map(|&byte| if byte == 0 { "abort" } else { "commit" }.into());
        Some((String::from_utf8_lossy(id).into(), asks))
    }

    fn skip_tags(self, bytes: &mut &[u8]) -> Option<()> {
        for _ in 0..if self.is_flexible() { unsigned_varint(bytes)? } else { 0 } {
            let (_tag, size) = (unsigned_varint(bytes)?, unsigned_varint(bytes)?);
            take(bytes, size.try_into().ok()?)?;
        }
        Some(())
    }

    pub(super) fn is_answered_by(self, reply: &[u8]) -> bool {
        reply.get(LENGTH..LENGTH + 4) == Some(&self.correlation.to_be_bytes())
    }

    /// Of a reply that has one error code, after its throttle time.
    pub(super) fn error_in(self, reply: &[u8]) -> Option<String> {
        use ApiKey::*;
        let has_code =
            matches!(self.api, EndTxn | InitProducerId | AddOffsetsToTxn | AlterPartition);
        let bytes = &mut reply.get(LENGTH + 4..).filter(|_| has_code)?;
        self.skip_tags(bytes)?;
        take(bytes, 4)?;
        Some(bytes.try_get_i16().ok()?.err()?.to_string())
    }
}

fn text<'a>(bytes: &mut &'a [u8], is_compact: bool) -> Option<&'a [u8]> {
    let length = match is_compact {
        true => i64::try_from(unsigned_varint(bytes)?).ok()? - 1,
        false => bytes.try_get_i16().ok()?.into(),
    };
    sized(bytes, length)
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse, RequestHeader, ResponseHeader};
    use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};

    use super::*;

    #[test]
    fn an_end_txn_and_its_reply_are_read_in_every_version() {
        for (version, commits) in (0..=5).zip([true, false].into_iter().cycle()) {
            let (mut frame, mut reply) = (vec![0; LENGTH], vec![0; LENGTH]);
            let head = RequestHeader::default().with_request_api_key(ApiKey::EndTxn as i16);
            let head = head.with_request_api_version(version).with_correlation_id(7);
            head.encode(&mut frame, EndTxnRequest::header_version(version)).unwrap();
            let body = EndTxnRequest::default().with_transactional_id(StrBytes::from("t").into());
            body.with_committed(commits).encode(&mut frame, version).unwrap();
            let head = ResponseHeader::default().with_correlation_id(7);
            head.encode(&mut reply, EndTxnResponse::header_version(version)).unwrap();
            EndTxnResponse::default().with_error_code(90).encode(&mut reply, version).unwrap();

            let header = Header::read(&frame).unwrap();
            let name = |frame| header.describe(frame, 1, &Host::clients()).name();
            assert_eq!(
                name(&frame),
                format!("EndTxn ({}) of t", if commits { "commit" } else { "abort" })
            );
            assert_eq!(name(&frame[..LENGTH + 9]), "EndTxn of clients");
            assert!(header.is_answered_by(&reply) && !header.is_answered_by(&frame));
            assert_eq!(header.error_in(&reply).unwrap(), "ProducerFenced");
        }
    }
}
