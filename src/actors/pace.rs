//! How many articles go in a batch.

use std::sync::atomic::{AtomicUsize, Ordering};

const BATCH_BYTES: usize = 256 << 10;
const MOST_ARTICLES: usize = 256;

/// Follows the size of recent articles, so that a batch takes about the same time and memory whatever they are.
pub(crate) struct Pace {
    mean_size: AtomicUsize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { mean_size: AtomicUsize::new(2048) }
    }
}

impl Pace {
    pub fn batch_size(&self) -> usize {
        (BATCH_BYTES / self.mean_size.load(Ordering::Relaxed)).clamp(1, MOST_ARTICLES)
    }

    pub fn observe(&self, sizes: impl Iterator<Item = usize>) {
        let (count, total) = sizes.fold((0, 0), |(count, total), size| (count + 1, total + size));
        if let Some(mean) = usize::checked_div(total, count) {
            self.mean_size.store(mean.max(1), Ordering::Relaxed);
        }
    }
}
