//! Range lines as they go inside an `XUN-RECONCILE` block (UN-RFC 0040 §4.3).

use super::{Fingerprint, Item, Key, Range};
use crate::protocol::MessageId;

/// The most ranges in one message.
pub const MAX_RANGES: usize = 4096;
/// The most listed items in one message.
pub const MAX_ITEMS: usize = 262_144;
/// The most bytes in one message.
pub const MAX_BYTES: usize = 16 << 20;
/// The most messages that a stranger may send on one connection.
pub const READER_ROUNDS: usize = 64;

/// What one side says of a range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    /// `F`: the fingerprint of its items there.
    Fingerprint(Fingerprint),
    /// `L`: its items there, ascending.
    List(Vec<Item>),
    /// `=`: the same as the request stated. Only in answers.
    Same,
}

/// A range and the statement about it.
pub type Line = (Range, Statement);

/// Why a block is no message. `line` counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct WireError {
    /// Where.
    pub line: usize,
    /// What.
    pub fault: Fault,
}

/// What is wrong with a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Fault {
    #[error("not a range line")]
    Malformed,
    #[error("the range is empty, out of order or overlaps the one before")]
    Order,
    #[error("not an item of the range, or one listed twice")]
    Item,
    #[error("`=` belongs in answers")]
    SameInRequest,
    #[error("more than {MAX_RANGES} ranges or {MAX_ITEMS} items")]
    TooLarge,
}

/// Reads a request.
pub fn parse_request(block: &[u8]) -> Result<Vec<Line>, WireError> {
    Parser { rest: block, line: 0 }.message(false)
}

/// Reads an answer.
pub fn parse_answer(block: &[u8]) -> Result<Vec<Line>, WireError> {
    Parser { rest: block, line: 0 }.message(true)
}

struct Parser<'a> {
    rest: &'a [u8],
    line: usize,
}

impl<'a> Parser<'a> {
    fn message(mut self, is_answer: bool) -> Result<Vec<Line>, WireError> {
        self.lines(is_answer).map_err(|fault| WireError { line: self.line, fault })
    }

    fn lines(&mut self, is_answer: bool) -> Result<Vec<Line>, Fault> {
        let mut lines: Vec<Line> = Vec::new();
        let mut room = MAX_ITEMS;
        while let Some(mut text) = self.next_line() {
            let first = take_key(&mut text).ok_or(Fault::Malformed)?;
            let last = match text.strip_prefix(b"end ") {
                Some(rest) => {
                    text = rest;
                    Key::MAX
                }
                None => take_key(&mut text).ok_or(Fault::Malformed)?.previous().ok_or(Fault::Order)?,
            };
            let ascends = lines.last().is_none_or(|(before, _)| before.last() < first);
            let range = Range::new(first, last).filter(|_| ascends).ok_or(Fault::Order)?;
            let statement = match text {
                b"=" if is_answer => Statement::Same,
                b"=" => return Err(Fault::SameInRequest),
                [b'F', b' ', rest @ ..] => Statement::Fingerprint(fingerprint(rest).ok_or(Fault::Malformed)?),
                [b'L', b' ', count @ ..] => {
                    let count = usize::try_from(number(count).ok_or(Fault::Malformed)?).unwrap_or(usize::MAX);
                    room = room.checked_sub(count).ok_or(Fault::TooLarge)?;
                    Statement::List(self.items(range, count).ok_or(Fault::Item)?)
                }
                _ => return Err(Fault::Malformed),
            };
            if lines.len() == MAX_RANGES {
                return Err(Fault::TooLarge);
            }
            lines.push((range, statement));
        }
        Ok(lines)
    }

    fn items(&mut self, range: Range, count: usize) -> Option<Vec<Item>> {
        let mut items = Vec::with_capacity(count.min(self.rest.len() / 64));
        for _ in 0..count {
            let mut text = self.next_line()?;
            let key = take_key(&mut text).filter(|&key| range.contains(key))?;
            items.push(Item { key, id: MessageId::parse(text)? });
        }
        // The RFC fixes no order for listed items.
        items.sort_unstable_by_key(|item| item.key);
        items.is_sorted_by(|a, b| a.key < b.key).then_some(items)
    }

    fn next_line(&mut self) -> Option<&'a [u8]> {
        if self.rest.is_empty() {
            return None;
        }
        let end = memchr::memchr(b'\n', self.rest).map_or(self.rest.len(), |at| at + 1);
        let line;
        (line, self.rest) = self.rest.split_at(end);
        self.line += 1;
        Some(line.trim_ascii_end())
    }
}

/// Takes 64 lower-case hex digits and a space off the front of `text`.
fn take_key(text: &mut &[u8]) -> Option<Key> {
    let (digits, rest) = text.split_first_chunk::<64>()?;
    *text = rest.strip_prefix(b" ")?;
    // Among hex digits, only the upper-case ones lack bit 5.
    let lower_case = digits.iter().fold(0x20, |bits, digit| bits & digit) != 0;
    const_hex::decode_to_array(digits).ok().filter(|_| lower_case).map(Key::from_bytes)
}

fn fingerprint(text: &[u8]) -> Option<Fingerprint> {
    let (digits, rest) = text.split_first_chunk::<32>()?;
    Some(Fingerprint {
        hash: const_hex::decode_to_array(digits).ok()?,
        count: number(rest.strip_prefix(b" ")?)?,
    })
}

fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
}

/// Appends an `F` line.
pub fn write_fingerprint(out: &mut Vec<u8>, range: Range, fingerprint: &Fingerprint) {
    write_range(out, range);
    out.extend_from_slice(b"F ");
    write_hex(out, &fingerprint.hash);
    write_count(out, fingerprint.count);
}

/// Appends an `L` line, which `count` calls of [`write_item`] must follow.
pub fn write_list(out: &mut Vec<u8>, range: Range, count: u64) {
    write_range(out, range);
    out.extend_from_slice(b"L ");
    write_count(out, count);
}

/// Appends one listed item.
pub fn write_item(out: &mut Vec<u8>, item: &Item) {
    write_hex(out, &item.key.to_bytes());
    item.id.write_to(out);
    out.extend_from_slice(b"\r\n");
}

/// Appends an `=` line.
pub fn write_same(out: &mut Vec<u8>, range: Range) {
    write_range(out, range);
    out.extend_from_slice(b"=\r\n");
}

fn write_range(out: &mut Vec<u8>, range: Range) {
    write_hex(out, &range.first().to_bytes());
    match range.last().next() {
        Some(end) => write_hex(out, &end.to_bytes()),
        None => out.extend_from_slice(b"end "),
    }
}

fn write_hex<const N: usize>(out: &mut Vec<u8>, bytes: &[u8; N]) {
    out.extend_from_slice(const_hex::Buffer::<N>::new().format(bytes).as_bytes());
    out.push(b' ');
}

fn write_count(out: &mut Vec<u8>, count: u64) {
    out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
    out.extend_from_slice(b"\r\n");
}
