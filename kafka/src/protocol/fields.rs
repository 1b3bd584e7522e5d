//! The strings, byte strings and arrays of Kafka's protocol. Each reader returns None if the bytes run out.

use bytes::Buf;

use crate::protocol::records::{sized, take, unsigned_varint};

/// A cursor over the fields of a request or a reply.
pub(crate) struct Fields<'a> {
    pub(crate) rest: &'a [u8],
    /// Whether lengths are varints, and each structure ends in tagged fields (KIP-482).
    pub(crate) is_flexible: bool,
}

impl<'a> Fields<'a> {
    pub(crate) fn skip(&mut self, count: usize) -> Option<()> {
        take(&mut self.rest, count).map(drop)
    }

    /// The length of an array or a byte string. It is -1 for null.
    pub(crate) fn count(&mut self) -> Option<i64> {
        match self.is_flexible {
            true => Some(i64::try_from(unsigned_varint(&mut self.rest)?).ok()? - 1),
            false => Some(self.rest.try_get_i32().ok()?.into()),
        }
    }

    /// A null string is read as empty.
    pub(crate) fn string(&mut self) -> Option<&'a [u8]> {
        let length = match self.is_flexible {
            true => self.count()?,
            false => self.rest.try_get_i16().ok()?.into(),
        };
        sized(&mut self.rest, length)
    }

    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.count()?;
        sized(&mut self.rest, length)
    }

    /// Has `read` take the fields of each structure in an array.
    pub(crate) fn array(&mut self, mut read: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        for _ in 0..self.count()? {
            read(self)?;
            self.skip_tags()?;
        }
        Some(())
    }

    pub(crate) fn skip_tags(&mut self) -> Option<()> {
        let count = if self.is_flexible { unsigned_varint(&mut self.rest)? } else { 0 };
        for _ in 0..count {
            let _tag = unsigned_varint(&mut self.rest)?;
            let size = unsigned_varint(&mut self.rest)?;
            self.skip(size.try_into().ok()?)?;
        }
        Some(())
    }
}
