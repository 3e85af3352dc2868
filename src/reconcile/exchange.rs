//! The asking side (UN-RFC 0040 §4.3).
//!
//! Requests may be pipelined: take as many as [`Exchange::next_request`] gives, and hand back each answer
//! when it comes. The index may change meanwhile. A range is compared again just before it is asked about,
//! so what another peer has filled in by then costs nothing.

use std::collections::VecDeque;

use super::answer::SPLIT_BITS;
use super::plan::{self, Step};
use super::wire::{self, Line, Statement, WireError};
use super::{Difference, Division, Fingerprint, Index, Item, Range, Scope, Settled};

/// A range that lacks fewer items than this is listed even if another exchange is filling it.
const WORTH_DIVIDING: u64 = 16;

/// How much an exchange asks at once, and when it gives up.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most range lines in one answer.
    pub answer_lines: usize,
    /// Items that one request may ask to have listed.
    pub answer_items: u64,
    /// The most requests in flight.
    pub requests_ahead: usize,
    /// The most lacking items whose lists are in flight: enough to keep a link busy, and few enough that several peers
    /// seldom list the same ones.
    pub lacking_ahead: u64,
    /// The most times that one range is narrowed.
    pub rounds: u32,
    /// The most ranges waiting to be asked about.
    pub open_ranges: usize,
    /// The most items that the peer may hold.
    pub items: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            answer_lines: wire::MAX_RANGES,
            answer_items: 16_384,
            requests_ahead: 32,
            lacking_ahead: 3072,
            rounds: 24,
            open_ranges: 500_000,
            items: 100_000_000,
        }
    }
}

/// Why an exchange ended early. Each is the peer's fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExchangeError {
    /// The answer does not parse.
    #[error("malformed reconciliation answer, {0}")]
    Wire(#[from] WireError),
    /// The answer leaves out a range, adds one, or repeats one without narrowing it.
    #[error("the reconciliation answer does not match the ranges asked about")]
    Unasked,
    /// One of the [`Limits`] was reached.
    #[error("the reconciliation does not converge")]
    Endless,
}

/// What an exchange has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The longest chain of requests that each had to wait for the answer before.
    pub round_trips: u32,
    /// The number of requests sent.
    pub requests: u64,
    /// Bytes of range lines, both ways.
    pub bytes: u64,
}

/// One message to send. It is handed back with its answer.
#[derive(Debug)]
pub struct RangeRequest {
    /// The range lines.
    pub block: Vec<u8>,
    asked: Vec<Asked>,
    lacking: u64,
}

#[derive(Debug)]
struct Asked {
    range: Range,
    /// The fingerprint that we sent, or None if we asked for a list.
    stated: Option<Fingerprint>,
    round: u32,
}

/// A range whose fingerprints differ, or have not been compared yet.
#[derive(Clone, Copy)]
struct Open {
    range: Range,
    theirs: Option<Fingerprint>,
    /// How many more items the peer had in the range.
    lacking: u64,
    round: u32,
}

/// The differences found in a part of the key space.
#[derive(Debug, Default)]
pub struct Findings {
    /// The differences that are not [`Settled`] already.
    pub differences: Vec<Difference>,
    /// Settled differences that no longer hold, because the peer's side has changed.
    pub outdated: Vec<Difference>,
}

/// One reconciliation with one peer.
pub struct Exchange {
    limits: Limits,
    settled: Settled,
    /// The open ranges, as a stack: depth-first order bounds their number.
    open: Vec<Open>,
    listed: VecDeque<(Range, Vec<Item>)>,
    requests_ahead: usize,
    lacking_ahead: u64,
    items_listed: u64,
    their_items: u64,
    filling: bool,
    division: Division,
    /// Ranges that another exchange is filling.
    left_to_others: Vec<Open>,
    cost: Cost,
}

impl Exchange {
    /// One [`Findings`] compares about this many of our items.
    const FINDINGS_ITEMS: usize = 2048;

    /// Starts an exchange over `scope`, beside the others that share `division`.
    pub fn new(scope: &Scope, settled: Settled, limits: Limits, division: Division) -> Self {
        Self {
            limits,
            settled,
            open: scope
                .ranges()
                .iter()
                .map(|&range| Open { range, theirs: None, lacking: 0, round: 1 })
                .collect(),
            listed: VecDeque::new(),
            requests_ahead: 0,
            lacking_ahead: 0,
            items_listed: 0,
            their_items: 0,
            filling: true,
            division,
            left_to_others: Vec::new(),
            cost: Cost::default(),
        }
    }

    /// From now on, skips the groups that only the peer has.
    pub fn stop_filling(&mut self) {
        self.filling = false;
    }

    /// Changes [`Limits::requests_ahead`] and [`Limits::lacking_ahead`].
    pub fn set_ahead(&mut self, requests: usize, lacking: u64) {
        (self.limits.requests_ahead, self.limits.lacking_ahead) = (requests.max(1), lacking.max(1));
    }

    /// What the exchange has cost so far.
    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// How many items the peer has in the scope, once the first answer is in.
    pub fn their_items(&self) -> u64 {
        self.their_items
    }

    /// At least this many of the peer's items are lacking in ranges not yet listed.
    pub fn lacking(&self) -> u64 {
        self.lacking_ahead
            + self.open.iter().chain(&self.left_to_others).map(|open| open.lacking).sum::<u64>()
    }

    /// The next request, or None until more answers are in. With none outstanding, None means the end.
    pub fn next_request(&mut self, index: &Index) -> Option<RangeRequest> {
        if self.requests_ahead >= self.limits.requests_ahead
            || self.lacking_ahead >= self.limits.lacking_ahead
        {
            return None;
        }
        let mut asked = Vec::new();
        let (mut lines, mut items, mut lacking) = (0, 0, 0);
        while items < self.limits.answer_items && lacking <= self.limits.lacking_ahead / 4 {
            let is_last_resort = self.open.is_empty();
            // Other exchanges' ranges wait while pending answers may still bring new ones.
            let next = if is_last_resort && self.requests_ahead == 0 {
                self.left_to_others.pop()
            } else {
                self.open.pop()
            };
            let Some(open @ Open { range, theirs, round, .. }) = next else { break };
            let ours = self.settled.expected(index, range);
            if theirs.is_some_and(|theirs| ours.matches(&theirs)) || !(self.filling || ours.count > 0) {
                continue;
            }
            let their_count = theirs.map_or(0, |theirs| theirs.count);
            let gap = if self.filling { their_count.abs_diff(ours.count) } else { 0 };
            let step =
                if theirs.is_some() { plan::step(their_count, gap, round) } else { Step::Narrow { bits: 0 } };
            let (bits, answer_lines) = match step {
                Step::List => (None, 1),
                // A listed piece is one line, but counts as four to keep answers small.
                Step::Finish { bits } => (Some(bits), 4 << bits),
                Step::Narrow { bits } => (Some(bits), 1 << (bits + SPLIT_BITS)),
            };
            lines += answer_lines;
            if lines > self.limits.answer_lines && !asked.is_empty() {
                self.open.push(open);
                break;
            }
            match bits {
                Some(bits) => asked.extend(range.split(bits).filter_map(|range| {
                    let ours = self.settled.expected(index, range);
                    (self.filling || ours.count > 0).then(|| Asked {
                        range,
                        stated: Some(ours.fingerprint()),
                        round,
                    })
                })),
                None if open.lacking >= WORTH_DIVIDING && !is_last_resort && !self.division.take(range) => {
                    lines -= answer_lines;
                    self.left_to_others.push(open);
                }
                None => {
                    items += their_count;
                    lacking += their_count.saturating_sub(ours.count + 1);
                    asked.push(Asked { range, stated: None, round });
                }
            }
        }
        self.cost.round_trips = self.cost.round_trips.max(asked.iter().map(|asked| asked.round).max()?);
        asked.sort_unstable_by_key(|asked| asked.range);
        let mut block = Vec::with_capacity(asked.len() * 176);
        for asked in &asked {
            match &asked.stated {
                Some(fingerprint) => wire::write_fingerprint(&mut block, asked.range, fingerprint),
                // We list no items of our own, since the answer does not depend on them.
                None => wire::write_list(&mut block, asked.range, 0),
            }
        }
        self.requests_ahead += 1;
        self.lacking_ahead += lacking;
        self.cost.requests += 1;
        self.cost.bytes += block.len() as u64;
        Some(RangeRequest { block, asked, lacking })
    }

    /// Processes the answer to `request`.
    pub fn absorb(
        &mut self,
        index: &Index,
        request: RangeRequest,
        answer: &[u8],
    ) -> Result<(), ExchangeError> {
        self.requests_ahead -= 1;
        self.lacking_ahead -= request.lacking;
        self.cost.bytes += answer.len() as u64;
        let mut lines = wire::parse_answer(answer)?.into_iter();
        for asked in &request.asked {
            // The lines must cover the range exactly, since a skipped part would count as equal.
            let mut rest = Some(asked.range);
            while let Some(uncovered) = rest {
                let line = lines.next().ok_or(ExchangeError::Unasked)?;
                if line.0.first() != uncovered.first() || line.0.last() > uncovered.last() {
                    return Err(ExchangeError::Unasked);
                }
                rest = uncovered.after(line.0.last());
                self.absorb_line(index, asked, line)?;
            }
        }
        if lines.next().is_some() {
            Err(ExchangeError::Unasked)
        } else if self.open.len() + self.left_to_others.len() > self.limits.open_ranges
            || self.items_listed > self.limits.items
        {
            Err(ExchangeError::Endless)
        } else {
            Ok(())
        }
    }

    fn absorb_line(
        &mut self,
        index: &Index,
        asked: &Asked,
        (range, statement): Line,
    ) -> Result<(), ExchangeError> {
        if asked.round == 1 {
            self.their_items = self.their_items.saturating_add(match &statement {
                Statement::List(items) => items.len() as u64,
                Statement::Fingerprint(theirs) => theirs.count,
                Statement::Same => asked.stated.map_or(0, |stated| stated.count),
            });
        }
        match statement {
            Statement::List(items) => {
                self.items_listed += items.len() as u64;
                self.listed.push_back((range, items));
            }
            _ if asked.stated.is_none() => return Err(ExchangeError::Unasked),
            Statement::Same => {}
            Statement::Fingerprint(_) if range == asked.range => return Err(ExchangeError::Unasked),
            Statement::Fingerprint(theirs) => {
                let ours = self.settled.expected(index, range);
                if ours.matches(&theirs) {
                    return Ok(());
                }
                if asked.round >= self.limits.rounds || theirs.count > self.limits.items {
                    return Err(ExchangeError::Endless);
                }
                let lacking = theirs.count.saturating_sub(ours.count);
                self.open.push(Open { range, theirs: Some(theirs), lacking, round: asked.round + 1 });
            }
        }
        Ok(())
    }

    /// Compares a bounded part of what the peer has listed. None when all lists have been gone through.
    pub fn next_findings(&mut self, index: &Index) -> Option<Findings> {
        self.listed.front()?;
        let mut findings = Findings::default();
        while findings.differences.len() < Self::FINDINGS_ITEMS {
            let Some((mut range, mut theirs)) = self.listed.pop_front() else { break };
            // A peer with few items lists a range in which we may have millions.
            if let Some(cut) = index.items(range).nth(Self::FINDINGS_ITEMS).map(|item| item.key)
                && let Some((rest, part)) = range.after(cut).zip(Range::new(range.first(), cut))
            {
                let later = theirs.split_off(theirs.partition_point(|item| item.key <= cut));
                self.listed.push_front((rest, later));
                range = part;
            }
            findings.outdated.extend(self.settled.within(range).filter(|settled| {
                let listed = theirs.binary_search_by_key(&settled.key, |item| item.key).ok();
                listed.map(|at| &theirs[at].id) != settled.theirs.as_ref()
            }));
            let new =
                |found: &Difference| (self.filling || found.ours.is_some()) && !self.settled.contains(found);
            findings.differences.extend(differences(index.items(range), theirs).filter(new));
        }
        Some(findings)
    }
}

/// Yields the differences between two sorted lists.
pub(super) fn differences<'a>(
    ours: impl Iterator<Item = &'a Item>,
    theirs: Vec<Item>,
) -> impl Iterator<Item = Difference> {
    let (mut ours, mut theirs) = (ours.peekable(), theirs.into_iter().peekable());
    std::iter::from_fn(move || {
        loop {
            let key = ours.peek().copied().into_iter().chain(theirs.peek()).map(|item| item.key).min()?;
            let our_id = ours.next_if(|item| item.key == key).map(|item| &item.id);
            let their_id = theirs.next_if(|item| item.key == key).map(|item| item.id);
            if our_id != their_id.as_ref() {
                return Some(Difference { key, ours: our_id.cloned(), theirs: their_id });
            }
        }
    })
}
