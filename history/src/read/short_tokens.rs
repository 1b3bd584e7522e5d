//! Scans the short words and numbers that make up nearly all of a history, for both parsers.
//!
//! Eight bytes are tested at once, where a loop would be mispredicted at the end of each token.

use std::ops::RangeInclusive;

/// Returns the first eight bytes as a little-endian number, and how many of them from the start are
/// `within` a range of ASCII.
#[inline(always)]
fn run(bytes: &[u8], within: RangeInclusive<u8>) -> Option<(u64, usize)> {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    let eight = u64::from_le_bytes(*bytes.first_chunk()?);
    let below = eight.wrapping_sub(each(*within.start()));
    let above = eight.wrapping_add(each(0x7f - within.end())) | eight;
    // A carry can spoil only the bytes after the first that is outside.
    Some((eight, ((below | above) & each(0x80)).trailing_zeros() as usize / 8))
}

/// Returns up to eight small letters that `bytes` begins with, and the byte after them. It returns
/// `None` near the end of `bytes`.
#[inline(always)]
pub(super) fn letters(bytes: &[u8]) -> Option<(&[u8], u8)> {
    let (_, length) = run(bytes, b'a'..=b'z')?;
    Some((&bytes[..length], *bytes.get(length)?))
}

/// A run of decimal digits at the start of some bytes.
#[derive(Debug, PartialEq)]
pub(super) struct Digits {
    pub(super) number: i64,
    pub(super) length: usize,
    /// The byte after the digits.
    pub(super) next: u8,
}

/// Reads up to 16 digits that `bytes` begins with. It returns `None` if there is no digit, and near
/// the end of `bytes`.
#[inline(always)]
pub(super) fn digits(bytes: &[u8]) -> Option<Digits> {
    let (mut number, mut length) = eight_digits(bytes).filter(|&(_, length)| length > 0)?;
    if length == 8 {
        let (low, more) = eight_digits(&bytes[8..])?;
        number = number * POWERS_OF_TEN[more] + low;
        length = 8 + more;
    }
    Some(Digits { number, length, next: *bytes.get(length)? })
}

const POWERS_OF_TEN: [i64; 9] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// Returns the value of up to eight leading digits, and their count. Neighbouring digits are joined
/// into pairs, those into fours, and those into one number.
#[inline(always)]
fn eight_digits(bytes: &[u8]) -> Option<(i64, usize)> {
    let (eight, length) = run(bytes, b'0'..=b'9')?;
    let digits = eight.unbounded_shl(64 - 8 * length as u32) & 0x0f0f_0f0f_0f0f_0f0f;
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64, length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_any_other_byte_in_any_place() {
        for (length, byte) in
            (1..=16).flat_map(|length| (0..=u8::MAX).map(move |byte| (length, byte)))
        {
            let text = |run: &str| [&run.as_bytes()[..length], &[byte; 16]].concat();
            if !byte.is_ascii_digit() {
                let number = "9081726354453627"[..length].parse().unwrap();
                assert_eq!(
                    digits(&text("9081726354453627")),
                    Some(Digits { number, length, next: byte })
                );
                assert_eq!(digits(&[byte; 16]), None);
            }
            if !byte.is_ascii_lowercase() && length <= 8 {
                assert_eq!(letters(&text("azbyczaz")), Some((&b"azbyczaz"[..length], byte)));
            }
        }
    }
}
