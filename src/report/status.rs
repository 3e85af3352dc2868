//! `status`: its fields, where each comes from, and its text.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::completeness::{Judgement, judge};
use super::reporter::Reporter;
use super::words::{ago, ahead, by_reason, span};
use crate::actors::{Activity, Failure, FileCounts, HELD_BACK, Peer, Repair, Work, is_held_back};
use crate::metrics::Tally;
use crate::protocol::Timestamp;
use crate::reconcile::Range;
use crate::reconcile::completeness::Completeness;
use crate::rules::{Reason, Trigger};
use crate::runtime::blocking;
use crate::store::{Ledger, StoreError};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// When this was taken.
    pub now: Timestamp,
    /// Key-bound manifests at home, as far as the index knows.
    pub items: usize,
    /// The fingerprint of all those manifests.
    pub fingerprint: String,
    /// Why home failed when last asked.
    pub home_error: Option<String>,
    /// Whether `max_aged_manifests` keeps manifests from home.
    pub held_back: bool,
    /// The files that home carries and does not have.
    pub files: FileCounts,
    pub peers: Vec<PeerStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeerStatus {
    pub name: String,
    /// `new`, `idle`, `connecting`, `reconciling`, `pulling`, `repairing` or `failing`.
    pub state: String,
    /// Whether it took us for a peer at the last contact.
    pub logged_in: Option<bool>,
    /// Whether offers wait because the peer has not accepted our login.
    pub offers_wait_for_login: bool,
    pub last_reconciliation: Option<Timestamp>,
    pub next_reconciliation: Option<Timestamp>,
    pub trigger: Option<Trigger>,
    pub last_pull: Option<Timestamp>,
    /// When the next pull is due, or is tried again.
    pub next_pull: Option<Timestamp>,
    pub repair: Option<Repair>,
    /// Articles of the peer that home is yet to get.
    pub missing: u64,
    /// Articles of the peer that home does not take, by reason. `stale` ones lose to a manifest at home.
    pub declined: BTreeMap<String, u64>,
    /// Articles of home that the peer does not get, by reason.
    pub declined_by_peer: BTreeMap<String, u64>,
    pub backlog: u64,
    /// How long the first offer has waited.
    pub backlog_age: Timestamp,
    pub completeness: Judgement,
    /// The failure that the peer has not got over.
    pub last_error: Option<String>,
    pub last_error_at: Option<Timestamp>,
    /// What has been done since the engine started.
    pub tally: Tally,
    /// Items that the reconciliation under way has yet to list.
    pub expected: u64,
}

fn declined(ledger: &Ledger) -> BTreeMap<String, u64> {
    let mut counts = ledger.totals().counts;
    counts.retain(|reason, _| !reason.is_backlog() && *reason != Reason::Gone);
    counts.into_iter().map(|(reason, count)| (reason.label().to_owned(), count)).collect()
}

impl PeerStatus {
    fn of(peer: &Peer, completeness: Judgement, now: Timestamp) -> Result<Self, StoreError> {
        let standing = peer.standing().clone();
        let (retry, expected, record) =
            (standing.waits_until(Work::Pull, now), standing.expected, standing.record);
        let next = record.schedule.next_reconciliation(now).filter(|_| peer.config.is_pulled());
        let state = match standing.activity {
            Activity::Reconciling => "reconciling",
            Activity::Pulling => "pulling",
            Activity::Repairing => "repairing",
            _ if record.error.is_some() => "failing",
            Activity::Connecting => "connecting",
            Activity::Idle if record.logged_in.is_none() && record.schedule.last_pulled.is_none() => "new",
            Activity::Idle => "idle",
        };
        let heads = peer.outbound.heads()?;
        let waiting_since =
            heads.iter().filter(|entry| entry.reason().is_backlog()).map(|entry| entry.since()).min();
        Ok(Self {
            name: peer.config.name.clone(),
            state: state.to_owned(),
            logged_in: record.logged_in,
            offers_wait_for_login: record.logged_in == Some(false) && peer.config.is_fed(),
            last_reconciliation: record.schedule.last_reconciled,
            next_reconciliation: next.map(|(at, _)| at),
            trigger: next.map(|(_, trigger)| trigger),
            last_pull: record.schedule.last_pulled,
            next_pull: peer.config.is_pulled().then(|| retry.unwrap_or(record.schedule.next_pull.max(now))),
            repair: record.repair,
            missing: peer.inbound.totals().backlog() + expected,
            declined: declined(&peer.inbound),
            declined_by_peer: declined(&peer.outbound),
            backlog: peer.outbound.totals().backlog(),
            backlog_age: waiting_since.map_or(0, |since| (now - since).max(0)),
            completeness,
            last_error_at: record.error.as_ref().map(|(at, _)| *at),
            last_error: record.error.map(|(_, message)| message),
            tally: peer.metrics.tally(),
            expected,
        })
    }
}

impl Reporter {
    pub async fn status(&self) -> Result<Status, Failure> {
        let (reporter, files) = (self.clone(), self.files.counts().await?);
        Ok(blocking(move || reporter.status_of(&reporter.peers.all(), files)).await?)
    }

    /// Blocks.
    pub(super) fn status_of(&self, peers: &[Arc<Peer>], files: FileCounts) -> Result<Status, StoreError> {
        let now = self.context.clock.now();
        let all = self.context.home.index().read().summary(Range::ALL).fingerprint();
        let peers = peers.iter().zip(judge(&self.context, peers)?);
        let peers =
            peers.map(|(peer, judgement)| PeerStatus::of(peer, judgement, now)).collect::<Result<_, _>>()?;
        let (home_error, held_back) = (self.health.condition().error(), is_held_back(&self.peers));
        Ok(Status {
            now,
            items: all.count as usize,
            fingerprint: all.to_string(),
            home_error,
            held_back,
            files,
            peers,
        })
    }
}

impl Status {
    /// The lines that `instep status` prints.
    pub fn lines(&self) -> Vec<String> {
        let Self { items, fingerprint, .. } = self;
        let mut lines = Vec::new();
        // A plain NNTP home never has any items.
        if *items > 0 {
            lines
                .push(format!("Key-bound manifests last seen at home: {items} (fingerprint {fingerprint})."));
        }
        lines.extend(self.home_error.iter().map(|error| format!("Work is waiting: {error}.")));
        lines.extend(self.held_back.then(|| format!("Note: {HELD_BACK}.")));
        lines.extend(self.files_line());
        for peer in &self.peers {
            let login = if peer.offers_wait_for_login {
                ", as a reader: offers wait until it accepts our login"
            } else {
                ""
            };
            lines.push(format!("\n{}: {}{login}", peer.name, peer.state));
            lines.extend(
                lines_of(peer, self.now).into_iter().map(|(label, text)| format!("  {label:14}{text}")),
            );
        }
        lines
    }

    /// What there is to say of files, if anything.
    pub fn files_line(&self) -> Option<String> {
        let FileCounts { articles_waiting, wanted, at_hand, missing, .. } = self.files;
        (self.files != FileCounts::default()).then(|| {
            format!(
                "Files: {wanted} to fetch, {at_hand} at hand for home, {missing} missing. Articles that wait for \
                 theirs: {articles_waiting}."
            )
        })
    }
}

/// The label and text of each of a peer's lines.
fn lines_of(peer: &PeerStatus, now: Timestamp) -> Vec<(&'static str, String)> {
    let timing = |last: Option<_>, next: Option<_>, why: String| {
        let last = last.map_or_else(|| "never".into(), |at| ago(at, now));
        next.map_or_else(
            || format!("{last}; none is planned"),
            |at: Timestamp| format!("{last}; next {}{why}", ahead(at, now)),
        )
    };
    let trigger =
        peer.trigger.map(|trigger| format!(" ({})", trigger.label().replace('_', " "))).unwrap_or_default();
    let age =
        if peer.backlog > 0 { format!(", the first for {}", span(peer.backlog_age)) } else { String::new() };
    let shortfall = peer.completeness.shortfall.filter(|short| short.items + short.groups > 0).map(|short| {
        format!(
            "; home lacks {} of its {} items ({} by policy, {} allowed) and {} groups ({} by policy)",
            short.items,
            short.their_items,
            short.items_by_policy,
            short.allowance(),
            short.groups,
            short.groups_by_policy
        )
    });
    let mut lines = vec![
        ("reconciled", timing(peer.last_reconciliation, peer.next_reconciliation, trigger)),
        ("pulled", timing(peer.last_pull, peer.next_pull, String::new())),
        ("missing", peer.missing.to_string()),
        ("home declined", by_reason(&peer.declined)),
        ("peer declined", by_reason(&peer.declined_by_peer)),
        ("backlog", format!("{} waiting{age}", peer.backlog)),
    ];
    let verdict = peer.completeness.verdict;
    // A peer that is never reconciled gives no verdict to wait for.
    if verdict != Completeness::Unknown || peer.next_reconciliation.is_some() {
        lines.push(("home is", format!("{verdict}{}", shortfall.unwrap_or_default())));
    }
    lines.extend(peer.repair.map(|repair| ("repaired", format!("{} {repair}", ago(repair.at, now)))));
    lines.extend(
        peer.last_error
            .as_ref()
            .zip(peer.last_error_at)
            .map(|(error, at)| ("last error", format!("{}: {error}", ago(at, now)))),
    );
    lines
}
