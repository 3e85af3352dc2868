//! Comparing two servers from outside, with no items of one's own.
//!
//! Both are told a fingerprint that cannot be theirs, so each splits or lists the range. The parts on which
//! they agree are dropped, so the cost follows the differences.

use super::answer::SPLIT_BITS;
use super::exchange::differences;
use super::wire::{self, Line, Statement};
use super::{Difference, ExchangeError, Fingerprint, Item, Range, Scope, Summary};

/// This fingerprint matches no set of items.
const UNMATCHABLE: Fingerprint = Fingerprint { count: 0, hash: [0; 16] };
/// Each range may come back as 16 lines.
const RANGES_PER_ROUND: usize = wire::MAX_RANGES >> SPLIT_BITS;
const MOST_OPEN: usize = 500_000;

/// What is known of one server's items in a range.
#[derive(Clone)]
enum Side {
    Unasked(Option<Fingerprint>),
    Listed(Vec<Item>),
}

impl Side {
    fn fingerprint(&self) -> Option<Fingerprint> {
        match self {
            Self::Unasked(fingerprint) => *fingerprint,
            Self::Listed(items) => Some(items.iter().sum::<Summary>().fingerprint()),
        }
    }
}

/// One comparison. In its [`Difference`]s, `ours` is the first server's and `theirs` the second's.
pub struct Comparison {
    open: Vec<(Range, [Side; 2])>,
    asked: Vec<(Range, [Side; 2])>,
    items: [u64; 2],
}

impl Comparison {
    /// Starts a comparison over `scope`.
    pub fn new(scope: &Scope) -> Self {
        let open = scope.ranges().iter().map(|&range| (range, [Side::Unasked(None), Side::Unasked(None)]));
        Self { open: open.collect(), asked: Vec::new(), items: [0; 2] }
    }

    /// How many items each server has in the scope, once the first answers are in.
    pub fn items(&self) -> [u64; 2] {
        self.items
    }

    /// The next request for each server, of which one may be empty. None at the end.
    pub fn next_requests(&mut self) -> Option<[Vec<u8>; 2]> {
        self.asked = self.open.split_off(self.open.len().saturating_sub(RANGES_PER_ROUND));
        self.asked.sort_by_key(|(range, _)| *range);
        let request = |server: usize| {
            let mut block = Vec::new();
            for (range, _) in self.asked.iter().filter(|(_, sides)| matches!(sides[server], Side::Unasked(_)))
            {
                wire::write_fingerprint(&mut block, *range, &UNMATCHABLE);
            }
            block
        };
        (!self.asked.is_empty()).then(|| [request(0), request(1)])
    }

    /// Processes the answers to the last requests.
    pub fn absorb(&mut self, answers: [&[u8]; 2]) -> Result<Vec<Difference>, ExchangeError> {
        let mut lines =
            [wire::parse_answer(answers[0])?.into_iter(), wire::parse_answer(answers[1])?.into_iter()];
        let mut found = Vec::new();
        for (range, sides) in std::mem::take(&mut self.asked) {
            let is_first = matches!(sides[0], Side::Unasked(None));
            let [first, second] = sides;
            let parts = [parts(range, first, &mut lines[0])?, parts(range, second, &mut lines[1])?];
            for (items, parts) in self.items.iter_mut().zip(&parts).filter(|_| is_first) {
                *items = parts
                    .iter()
                    .filter_map(Side::fingerprint)
                    .fold(*items, |sum, part| sum.saturating_add(part.count));
            }
            let [first, second] = parts;
            for (range, sides) in range.split(SPLIT_BITS).zip(first.into_iter().zip(second)) {
                match sides {
                    (Side::Listed(first), Side::Listed(second)) => {
                        found.extend(differences(first.iter(), second))
                    }
                    (first, second) if first.fingerprint() != second.fingerprint() => {
                        self.open.push((range, [first, second]))
                    }
                    _ => {}
                }
            }
        }
        if self.open.len() > MOST_OPEN { Err(ExchangeError::Endless) } else { Ok(found) }
    }
}

/// One server's side of each of the 16 parts of `range`.
fn parts(
    range: Range,
    side: Side,
    answer: &mut impl Iterator<Item = Line>,
) -> Result<Vec<Side>, ExchangeError> {
    let items = match side {
        Side::Listed(items) => items,
        Side::Unasked(_) => match answer.next() {
            Some((listed, Statement::List(items))) if listed == range => items,
            first => {
                let mut lines = first.into_iter().chain(answer);
                let part = |part| match lines.next() {
                    Some((stated, Statement::Fingerprint(fingerprint)))
                        if stated == part && part != range =>
                    {
                        Ok(Side::Unasked(Some(fingerprint)))
                    }
                    _ => Err(ExchangeError::Unasked),
                };
                return range.split(SPLIT_BITS).map(part).collect();
            }
        },
    };
    let part =
        |part: Range| Side::Listed(items.iter().filter(|item| part.contains(item.key)).cloned().collect());
    Ok(range.split(SPLIT_BITS).map(part).collect())
}
