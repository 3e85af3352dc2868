//! Counters as plain numbers, for reports and progress bars.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A peer's counters at one moment, for reports.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub round_trips: u64,
    /// Range lines, both ways.
    pub reconcile_bytes: u64,
    pub repairs: u64,
    /// Articles that the peer listed and home lacked.
    pub found: u64,
    pub fetched: u64,
    pub accepted: u64,
    /// Articles that home did not get, by reason.
    pub refused: BTreeMap<String, u64>,
    /// Files received from the peer.
    pub files: u64,
    /// Files for which its articles waited in vain.
    pub files_not_found: u64,
    pub offered: u64,
    pub sent: u64,
    /// Articles that the peer did not get, by reason.
    pub not_sent: BTreeMap<String, u64>,
}

impl Tally {
    /// What has been counted since `earlier`, which may be from before a restart.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let reasons = |now: &BTreeMap<String, u64>, then: &BTreeMap<String, u64>| {
            let counts = now.iter().map(|(reason, count)| {
                (reason.clone(), count.saturating_sub(*then.get(reason).unwrap_or(&0)))
            });
            counts.filter(|&(_, count)| count > 0).collect()
        };
        Self {
            round_trips: self.round_trips.saturating_sub(earlier.round_trips),
            reconcile_bytes: self.reconcile_bytes.saturating_sub(earlier.reconcile_bytes),
            repairs: self.repairs.saturating_sub(earlier.repairs),
            found: self.found.saturating_sub(earlier.found),
            fetched: self.fetched.saturating_sub(earlier.fetched),
            accepted: self.accepted.saturating_sub(earlier.accepted),
            refused: reasons(&self.refused, &earlier.refused),
            files: self.files.saturating_sub(earlier.files),
            files_not_found: self.files_not_found.saturating_sub(earlier.files_not_found),
            offered: self.offered.saturating_sub(earlier.offered),
            sent: self.sent.saturating_sub(earlier.sent),
            not_sent: reasons(&self.not_sent, &earlier.not_sent),
        }
    }
}
