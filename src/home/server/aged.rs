//! The count of home's manifests that are dated before their retention.
//!
//! Unless its database has been given an extra index, the time that unseenet 0.5.0 spends on its hourly expiry
//! grows with the square of that count, and it serves nobody meanwhile.

use crate::home::{Home, HomeError};
use crate::protocol::{HOUR, Timestamp};
use crate::reconcile::Range;

/// Up to this many manifests are read. Keys are hashes, so the first ones are a fair sample of more.
const SAMPLE: usize = 10_000;
/// The count is taken again after this many items have changed behind our back.
const CHANGES_TOLERATED: usize = 50;

pub(super) struct AgedManifests {
    limit: Option<u64>,
    /// The count and when it was taken. Fresh manifests age, so it does not hold for long.
    counted: Option<(u64, Timestamp)>,
    changes: usize,
}

impl AgedManifests {
    pub fn new(limit: Option<u64>) -> Self {
        Self { limit, counted: None, changes: 0 }
    }

    pub fn note_changes(&mut self, items: usize) {
        self.changes += items;
    }

    pub fn note_added(&mut self, manifests: u64) {
        if let Some((count, _)) = &mut self.counted {
            *count += manifests;
        }
    }

    /// How many of `wanted` more there is room for.
    pub async fn room(
        &mut self,
        home: &(dyn Home + 'static),
        wanted: u64,
        retention_days: u32,
        now: Timestamp,
    ) -> Result<u64, HomeError> {
        let items = home.index().read().len() as u64;
        let Some(limit) = self.limit.filter(|&limit| wanted > 0 && items + wanted > limit) else {
            return Ok(wanted);
        };
        let count = match self.counted {
            Some((count, at)) if (now - at).abs() < 6 * HOUR && self.changes < CHANGES_TOLERATED => count,
            _ => {
                let count = census(home, retention_days, now).await?;
                (self.counted, self.changes) = (Some((count, now)), 0);
                count
            }
        };
        Ok(limit.saturating_sub(count).min(wanted))
    }
}

async fn census(home: &(dyn Home + 'static), retention_days: u32, now: Timestamp) -> Result<u64, HomeError> {
    let index = home.index().read().clone();
    let sample: Vec<_> = index.items(Range::ALL).take(SAMPLE).map(|item| &item.id).collect();
    let mut aged = 0;
    for ids in sample.chunks(128) {
        let manifests = home.parsed(ids).await?.into_iter().flatten();
        aged += manifests.filter(|manifest| manifest.is_aged(retention_days, now)).count() as u64;
    }
    Ok(aged * index.len() as u64 / sample.len().max(1) as u64)
}
