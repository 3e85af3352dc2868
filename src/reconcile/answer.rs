//! The answering side (UN-RFC 0040 §4.3).

use super::wire::{self, Line, Statement};
use super::{Index, Range};

/// A differing range with at most this many items is listed rather than split.
pub(super) const LISTED_UP_TO: u64 = 64;
/// A differing range is split into 2^4 parts.
pub(super) const SPLIT_BITS: usize = 4;

/// The answer to one request, written a piece at a time, since one `L` line can ask for the whole set.
pub struct Answer {
    asked: std::vec::IntoIter<Line>,
    /// The range and item count that remain of a partly written list.
    listing: Option<(Range, u64)>,
}

impl Answer {
    /// Prepares the answer to a parsed request.
    pub fn to(request: Vec<Line>) -> Self {
        Self { asked: request.into_iter(), listing: None }
    }

    /// The most items that one of its lists would have.
    pub fn longest_list(&self, index: &Index) -> u64 {
        let lists = self.asked.as_slice().iter().filter(|(_, asked)| matches!(asked, Statement::List(_)));
        lists.map(|&(range, _)| index.summary(range).count).fold(LISTED_UP_TO, u64::max)
    }

    /// Like [`Self::write`], but it ends every list that it begins, so the items may change between calls.
    pub fn write_whole_lists(&mut self, index: &Index, out: &mut Vec<u8>, size: usize) -> bool {
        self.write(index, out, size);
        if let Some((range, count)) = self.listing.take() {
            self.list(index, range, count, out, usize::MAX);
        }
        self.asked.len() == 0
    }

    /// Appends lines until `out` holds about `size` bytes. Returns whether the answer is complete.
    ///
    /// Every call must be given the same items, since a list's count is stated before its lines.
    pub fn write(&mut self, index: &Index, out: &mut Vec<u8>, size: usize) -> bool {
        while out.len() < size {
            if let Some((range, count)) = self.listing.take() {
                self.list(index, range, count, out, size);
                continue;
            }
            let Some((range, statement)) = self.asked.next() else { break };
            let ours = index.summary(range);
            match statement {
                Statement::Fingerprint(theirs) if ours.matches(&theirs) => wire::write_same(out, range),
                Statement::Fingerprint(_) if ours.count > LISTED_UP_TO => {
                    for part in range.split(SPLIT_BITS) {
                        wire::write_fingerprint(out, part, &index.summary(part).fingerprint());
                    }
                }
                _ => {
                    wire::write_list(out, range, ours.count);
                    self.list(index, range, ours.count, out, size);
                }
            }
        }
        self.listing.is_none() && self.asked.len() == 0
    }

    fn list(&mut self, index: &Index, range: Range, count: u64, out: &mut Vec<u8>, size: usize) {
        for (left, item) in (0..count).rev().zip(index.items(range)) {
            wire::write_item(out, item);
            if out.len() >= size && left > 0 {
                self.listing = range.after(item.key).map(|rest| (rest, left));
                return;
            }
        }
    }
}
