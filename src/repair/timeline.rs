//! A set of articles in date order, with a cache of range fingerprints.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sha2::{Digest as _, Sha256};

use super::{Bound, Digest, FAN_OUT, Span, SpanSummary};
use crate::protocol::{MessageId, Timestamp};

/// Fingerprints of fewer items than this are not cached.
const CACHED_FROM: usize = 128;
const MOST_CACHED: usize = 65_536;

/// An article as repair sees it: a date and a digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DatedId {
    /// The article's `Date`.
    pub time: Timestamp,
    /// The SHA-256 of the article's Message-ID.
    pub id: Digest,
}

impl DatedId {
    /// The item of an article.
    pub fn of(date: Timestamp, id: &MessageId) -> Self {
        Self { time: date, id: Digest(id.digest()) }
    }

    fn is_before(&self, (time, text): &Bound) -> bool {
        self.time < *time || (self.time == *time && self.id.text().as_str() < text.as_str())
    }

    fn bound(&self) -> Bound {
        (self.time, self.id.to_string())
    }
}

/// Fingerprints by the first and last item that they cover.
type Cache = HashMap<(DatedId, DatedId), Digest>;

/// A sorted set of items.
#[derive(Default)]
pub struct Timeline {
    items: Vec<DatedId>,
    cache: Mutex<Cache>,
}

impl Timeline {
    /// The items in a range. An inverted range has none.
    pub fn within(&self, range: &Span) -> &[DatedId] {
        let place = |bound: &Option<Bound>, otherwise| {
            bound.as_ref().map_or(otherwise, |bound| self.items.partition_point(|item| item.is_before(bound)))
        };
        self.items.get(place(&range.lo, 0)..place(&range.hi, self.items.len())).unwrap_or_default()
    }

    /// Adds and removes items. This moves the items after the earliest change once, so give many at a time.
    pub fn change(&mut self, mut added: Vec<DatedId>, mut removed: Vec<DatedId>) {
        added.retain(|item| self.items.binary_search(item).is_err());
        removed.sort_unstable();
        let mut changed = [added.as_slice(), &removed].concat();
        changed.sort_unstable();
        let Some(earliest) = changed.first() else { return };
        let mut rest = self.items.split_off(self.items.partition_point(|item| item < earliest));
        rest.extend(added);
        // The stable sort merges the two runs in linear time.
        rest.sort();
        rest.dedup();
        self.items.extend(rest.into_iter().filter(|item| removed.binary_search(item).is_err()));
        self.cache().retain(|(first, last), _| {
            changed.get(changed.partition_point(|item| item < first)).is_none_or(|item| item > last)
        });
    }

    /// The fingerprint of a run of our own items.
    pub(super) fn fingerprint(&self, items: &[DatedId]) -> Digest {
        let [first, .., last] = *items else { return hash(items) };
        if items.len() < CACHED_FROM {
            return hash(items);
        }
        let cached = self.cache().get(&(first, last)).copied();
        cached.unwrap_or_else(|| {
            let (fingerprint, mut cache) = (hash(items), self.cache());
            if cache.len() == MOST_CACHED {
                cache.clear();
            }
            cache.insert((first, last), fingerprint);
            fingerprint
        })
    }

    /// Describes a range by a list if it is small, else by its fingerprint.
    pub(super) fn describe(&self, range: Span, items: &[DatedId]) -> SpanSummary {
        if items.len() <= FAN_OUT {
            list(range, items)
        } else {
            SpanSummary::Fingerprint { range, fp: self.fingerprint(items).to_string() }
        }
    }

    /// Describes equal runs of the items in `range`, each beginning at an item.
    pub(super) fn split(&self, range: &Span, items: &[DatedId]) -> Vec<SpanSummary> {
        if items.is_empty() {
            return vec![list(range.clone(), items)];
        }
        let runs: Vec<_> = items.chunks(items.len().div_ceil(FAN_OUT)).collect();
        let describe = |(at, run): (usize, &&[DatedId])| {
            let lo = if at == 0 { range.lo.clone() } else { Some(run[0].bound()) };
            let hi = runs.get(at + 1).map_or_else(|| range.hi.clone(), |next| Some(next[0].bound()));
            self.describe(Span { lo, hi }, run)
        };
        runs.iter().enumerate().map(describe).collect()
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn list(range: Span, items: &[DatedId]) -> SpanSummary {
    SpanSummary::IdList { range, ids: items.iter().map(|item| item.id.to_string()).collect() }
}

fn hash(items: &[DatedId]) -> Digest {
    let mut hasher = Sha256::new_with_prefix((items.len() as u64).to_le_bytes());
    let mut text = Vec::new();
    for run in items.chunks(256) {
        text.clear();
        run.iter().for_each(|item| text.extend_from_slice(item.id.text().as_bytes()));
        hasher.update(&text);
    }
    Digest(hasher.finalize().into())
}

impl FromIterator<DatedId> for Timeline {
    fn from_iter<I: IntoIterator<Item = DatedId>>(items: I) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        items.sort_unstable();
        items.dedup();
        Self { items, cache: Mutex::default() }
    }
}
