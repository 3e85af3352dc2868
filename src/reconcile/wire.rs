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

/// Reads a whole request.
pub fn parse_request(block: &[u8]) -> Result<Vec<Line>, WireError> {
    Parser::for_request().feed(block)?.finish()
}

/// Reads an answer.
pub fn parse_answer(block: &[u8]) -> Result<Vec<Line>, WireError> {
    Parser { is_answer: true, ..Parser::for_request() }.feed(block)?.finish()
}

/// Reads a message some lines at a time.
pub struct Parser {
    /// The lists of a request are checked and left empty, since the answer does not depend on them.
    is_answer: bool,
    lines: Vec<Line>,
    lines_read: usize,
    items_stated: usize,
    /// The items that the last `L` line has announced and that have yet to come.
    items_due: usize,
    last_item: Option<Key>,
}

impl Parser {
    /// Starts on a request.
    pub fn for_request() -> Self {
        Self {
            is_answer: false,
            lines: Vec::new(),
            lines_read: 0,
            items_stated: 0,
            items_due: 0,
            last_item: None,
        }
    }

    /// Reads whole lines.
    pub fn feed(mut self, mut text: &[u8]) -> Result<Self, WireError> {
        while !text.is_empty() {
            let line;
            (line, text) = text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1));
            self.lines_read += 1;
            let read = match self.items_due {
                0 => self.range_line(line.trim_ascii_end(), text.len()),
                _ => self.item_line(line.trim_ascii_end()).ok_or(Fault::Item),
            };
            read.map_err(|fault| WireError { line: self.lines_read, fault })?;
        }
        Ok(self)
    }

    /// Ends the message.
    pub fn finish(self) -> Result<Vec<Line>, WireError> {
        if self.items_due == 0 {
            Ok(self.lines)
        } else {
            Err(WireError { line: self.lines_read, fault: Fault::Item })
        }
    }

    fn range_line(&mut self, mut text: &[u8], bytes_left: usize) -> Result<(), Fault> {
        let first = take_key(&mut text).ok_or(Fault::Malformed)?;
        let last = match text.strip_prefix(b"end ") {
            Some(rest) => {
                text = rest;
                Key::MAX
            }
            None => take_key(&mut text).ok_or(Fault::Malformed)?.previous().ok_or(Fault::Order)?,
        };
        let ascends = self.lines.last().is_none_or(|(before, _)| before.last() < first);
        let range = Range::new(first, last).filter(|_| ascends).ok_or(Fault::Order)?;
        let statement = match text {
            b"=" if self.is_answer => Statement::Same,
            b"=" => return Err(Fault::SameInRequest),
            [b'F', b' ', rest @ ..] => Statement::Fingerprint(fingerprint(rest).ok_or(Fault::Malformed)?),
            [b'L', b' ', count @ ..] => {
                self.items_due =
                    usize::try_from(number(count).ok_or(Fault::Malformed)?).unwrap_or(usize::MAX);
                self.items_stated = self.items_stated.saturating_add(self.items_due);
                let kept = if self.is_answer { self.items_due.min(bytes_left / 64) } else { 0 };
                Statement::List(Vec::with_capacity(kept))
            }
            _ => return Err(Fault::Malformed),
        };
        if self.lines.len() == MAX_RANGES || self.items_stated > MAX_ITEMS {
            return Err(Fault::TooLarge);
        }
        self.lines.push((range, statement));
        Ok(())
    }

    fn item_line(&mut self, mut text: &[u8]) -> Option<()> {
        let Some((range, Statement::List(items))) = self.lines.last_mut() else { return None };
        let key = take_key(&mut text).filter(|&key| range.contains(key) && self.last_item != Some(key))?;
        let id = MessageId::parse(text)?;
        (self.items_due, self.last_item) = (self.items_due - 1, Some(key));
        items.extend(self.is_answer.then_some(Item { key, id }));
        if self.items_due > 0 {
            return Some(());
        }
        // The RFC fixes no order for listed items.
        items.sort_unstable_by_key(|item| item.key);
        items.is_sorted_by(|a, b| a.key < b.key).then_some(())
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
