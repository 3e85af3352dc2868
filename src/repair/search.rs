//! The asking side of a repair.

use std::collections::HashSet;

use super::{DatedId, Digest, Message, Span, SpanSummary, Timeline};
use crate::protocol::Timestamp;

/// The opening ranges hold up to this many items.
const CELL_ITEMS: usize = 2048;
/// The most summaries in one request, which keeps it under the servers' 2 MiB limit.
const CLAIMS: usize = 1024;
/// One search makes at most this many requests.
const MOST_REQUESTS: u32 = 256;
/// The most ids that one search may find, and the most ranges that it may have open.
const MOST_FOUND: usize = 2_000_000;
const MOST_OPEN: usize = 200_000;

/// What a search has found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found {
    /// Ids that only the other side has.
    pub need: Vec<Digest>,
    /// Items that only we have.
    pub have: Vec<DatedId>,
    /// The number of requests sent.
    pub rounds: u32,
    /// Whether the search ended before any limit. The findings are valid either way.
    pub is_complete: bool,
}

/// One search for the differences between our timeline and a server's.
pub struct Search {
    window: Span,
    open: Vec<SpanSummary>,
    /// Ranges to split when their turn comes.
    differing: Vec<Span>,
    found: Found,
}

impl Search {
    /// Starts a search of the articles dated `from` or later.
    ///
    /// The first ranges are time spans aligned to powers of two. They are the same from day to day, so both sides have
    /// nearly all of their fingerprints cached.
    pub fn since(from: Option<Timestamp>, ours: &Timeline) -> Self {
        let window = Span { lo: from.map(|time| (time, String::new())), hi: None };
        let mut cuts = Vec::new();
        cut(ours.within(&window), &mut cuts);
        let bounds: Vec<_> = [window.lo.clone()]
            .into_iter()
            .chain(cuts.into_iter().map(|time| Some((time, String::new()))))
            .chain([None])
            .collect();
        let describe = |pair: &[_]| {
            let range = Span { lo: Option::clone(&pair[0]), hi: Option::clone(&pair[1]) };
            ours.describe(range.clone(), ours.within(&range))
        };
        Self {
            window,
            open: bounds.windows(2).map(describe).collect(),
            differing: Vec::new(),
            found: Found::default(),
        }
    }

    /// The next request, or None at the end.
    pub fn next_request(&mut self, ours: &Timeline) -> Option<Message> {
        if self.found.rounds == MOST_REQUESTS
            || self.found.need.len() + self.found.have.len() > MOST_FOUND
            || self.differing.len() > MOST_OPEN
        {
            return None;
        }
        while self.open.len() < CLAIMS
            && let Some(range) = self.differing.pop()
        {
            self.open.extend(ours.split(&range, ours.within(&range)));
        }
        let ranges = self.open.split_off(self.open.len().saturating_sub(CLAIMS));
        self.found.rounds += u32::from(!ranges.is_empty());
        (!ranges.is_empty()).then_some(Message { ranges })
    }

    /// Processes the answer to the last request. Ranges that overlap or lie outside the window end the search as
    /// incomplete.
    pub fn absorb(&mut self, ours: &Timeline, answer: Message) {
        let mut unspoken = ours.within(&self.window).len();
        for summary in answer.ranges {
            let items = ours.within(summary.range());
            let Some(rest) =
                unspoken.checked_sub(items.len()).filter(|_| summary.range().lo >= self.window.lo)
            else {
                self.found.rounds = MOST_REQUESTS;
                return self.differing.push(self.window.clone());
            };
            unspoken = rest;
            match summary {
                SpanSummary::Fingerprint { fp, .. }
                    if Digest::parse(&fp) == Some(ours.fingerprint(items)) => {}
                SpanSummary::Fingerprint { range, .. } => self.differing.push(range),
                SpanSummary::IdList { ids, .. } => {
                    let theirs: Vec<_> = ids.iter().filter_map(|id| Digest::parse(id)).collect();
                    let (listed, held): (HashSet<_>, HashSet<_>) =
                        (theirs.iter().collect(), items.iter().map(|item| &item.id).collect());
                    self.found.have.extend(items.iter().filter(|item| !listed.contains(&item.id)));
                    self.found.need.extend(theirs.iter().filter(|id| !held.contains(id)));
                }
            }
        }
    }

    /// Ends the search and returns its findings.
    pub fn finish(self) -> Found {
        Found { is_complete: self.open.is_empty() && self.differing.is_empty(), ..self.found }
    }
}

/// Adds the times at which to cut `items` into cells, ascending.
fn cut(items: &[DatedId], cuts: &mut Vec<Timestamp>) {
    let ([first, .., last], true) = (items, items.len() > CELL_ITEMS) else { return };
    // Cut at the roundest time between the two: their common leading bits, then a one.
    let Some(bit) = (first.time ^ last.time).cast_unsigned().checked_ilog2() else { return };
    let middle = if bit == Timestamp::BITS - 1 { 0 } else { last.time >> bit << bit };
    let (earlier, later) = items.split_at(items.partition_point(|item| item.time < middle));
    cut(earlier, cuts);
    cuts.push(middle);
    cut(later, cuts);
}
