//! What the engine says of itself: `status`, the result of `sync`, and the gauges.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::peer::{Activity, Work};
use super::repair::Repair;
use super::{Failure, Judgement, Peer, Shared, Trigger};
use crate::metrics::Tally;
use crate::protocol::Timestamp;
use crate::reconcile::completeness::Completeness;
use crate::rules::Reason;
use crate::store::{Ledger, StoreError};

/// Said whenever filling is held back.
pub const HELD_BACK: &str = "\
    filling is held back: home has `max_aged_manifests` manifests dated before their retention, and more \
    would stall its hourly expiry. Stop the node, run `CREATE INDEX groups_manifest_id ON \
    groups(manifest_id)` in its articles.sqlite, start it, and set max_aged_manifests = \"unlimited\". \
    Newly published manifests still arrive";

/// The result of one `sync`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SyncReport {
    /// Whether home and every peer worked.
    pub ok: bool,
    /// Why home did not.
    pub error: Option<String>,
    /// Each peer's part.
    pub peers: Vec<PeerReport>,
}

/// One peer's part in a `sync`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeerReport {
    /// The peer.
    pub name: String,
    /// What cut its pass short.
    pub error: Option<String>,
    /// Whether it took us for a peer.
    pub logged_in: bool,
    /// The repair that was part of it.
    pub repair: Option<Repair>,
    /// Offers still waiting.
    pub backlog: u64,
    /// What was done.
    #[serde(flatten)]
    pub tally: Tally,
}

impl SyncReport {
    pub(super) fn new(home_error: Option<Failure>, peers: Vec<PeerReport>) -> Self {
        let ok = home_error.is_none() && peers.iter().all(|peer| peer.error.is_none());
        Self { ok, error: home_error.map(|error| error.to_string()), peers }
    }
}

impl PeerReport {
    pub(super) fn new(peer: &Peer, before: &Tally, result: Result<(), Failure>) -> Self {
        let (tally, record) = (peer.metrics.tally().since(before), peer.record.lock().clone());
        Self {
            repair: record.repair.filter(|_| tally.repairs > 0),
            name: peer.config.name.clone(),
            error: result.err().map(|error| error.to_string()),
            logged_in: record.logged_in == Some(true),
            backlog: peer.outbound.totals().backlog(),
            tally,
        }
    }
}

/// Where an engine stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// When this was taken.
    pub now: Timestamp,
    /// Key-bound manifests at home, as far as the index knows.
    pub items: usize,
    /// The fingerprint of all of them.
    pub fingerprint: String,
    /// Why home failed when last asked.
    pub home_error: Option<String>,
    /// Whether `max_aged_manifests` keeps manifests from home.
    pub held_back: bool,
    /// Each peer.
    pub peers: Vec<PeerStatus>,
}

/// Where an engine stands with one peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeerStatus {
    /// The peer.
    pub name: String,
    /// `new`, `idle`, `connecting`, `reconciling`, `pulling`, `repairing` or `failing`.
    pub state: String,
    /// Whether it took us for a peer at the last contact.
    pub logged_in: Option<bool>,
    /// Whether it took us for a reader although we are to send to it.
    pub offers_wait_for_login: bool,
    /// When a reconciliation last ended well.
    pub last_reconciliation: Option<Timestamp>,
    /// When the next is due.
    pub next_reconciliation: Option<Timestamp>,
    /// And why.
    pub trigger: Option<Trigger>,
    /// When a pull last ended well.
    pub last_pull: Option<Timestamp>,
    /// When the next is due, or is tried again.
    pub next_pull: Option<Timestamp>,
    /// The last repair.
    pub repair: Option<Repair>,
    /// Articles of the peer that home is yet to get.
    pub missing: u64,
    /// Articles of the peer that home does not take, by reason. `stale` ones lose to a manifest at home.
    pub declined: BTreeMap<String, u64>,
    /// Articles of home that the peer does not get, by reason.
    pub declined_by_peer: BTreeMap<String, u64>,
    /// Offers waiting.
    pub backlog: u64,
    /// How long the first of them has waited.
    pub backlog_age: Timestamp,
    /// Whether home is complete against it.
    pub completeness: Judgement,
    /// The failure that the peer has not got over.
    pub last_error: Option<String>,
    /// When that last happened.
    pub last_error_at: Option<Timestamp>,
    /// What has been done since the engine started.
    pub tally: Tally,
    /// Items that the reconciliation under way has yet to list.
    pub expected: u64,
}

fn declined(ledger: &Ledger) -> BTreeMap<String, u64> {
    let counts = ledger
        .totals()
        .counts
        .into_iter()
        .filter(|(reason, _)| !reason.is_backlog() && *reason != Reason::Gone);
    counts.map(|(reason, count)| (reason.label().to_owned(), count)).collect()
}

impl PeerStatus {
    fn of(peer: &Peer, completeness: Judgement, now: Timestamp) -> Result<Self, StoreError> {
        let record = peer.record.lock().clone();
        let next = record.schedule.next_reconciliation(now).filter(|_| peer.is_pulled());
        let retry = peer.waits_until(Work::Pull, now);
        let state = match peer.activity() {
            Activity::Reconciling => "reconciling",
            Activity::Pulling => "pulling",
            Activity::Repairing => "repairing",
            _ if record.error.is_some() => "failing",
            Activity::Connecting => "connecting",
            Activity::Idle if record.logged_in.is_none() && record.schedule.last_pulled.is_none() => "new",
            Activity::Idle => "idle",
        };
        let waiting_since = peer
            .outbound
            .heads()?
            .iter()
            .filter(|entry| entry.reason().is_backlog())
            .map(|entry| entry.since())
            .min();
        let expected = peer.expected.load(Ordering::Relaxed);
        Ok(Self {
            name: peer.config.name.clone(),
            state: state.to_owned(),
            logged_in: record.logged_in,
            offers_wait_for_login: record.logged_in == Some(false) && !peer.config.groups.is_nothing(),
            last_reconciliation: record.schedule.last_reconciled,
            next_reconciliation: next.map(|(at, _)| at),
            trigger: next.map(|(_, trigger)| trigger),
            last_pull: record.schedule.last_pulled,
            next_pull: peer.is_pulled().then(|| retry.unwrap_or(record.schedule.next_pull.max(now))),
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

impl Shared {
    /// Where the engine stands.
    pub async fn status(self: &Arc<Self>) -> Result<Status, StoreError> {
        self.on_disk(|shared| shared.status_of(&shared.peers())).await
    }

    pub(super) fn is_held_back(&self) -> bool {
        self.peers().iter().any(|peer| peer.inbound.totals().counts.contains_key(&Reason::HeldBack))
    }

    fn status_of(&self, peers: &[Arc<Peer>]) -> Result<Status, StoreError> {
        let now = self.clock.now();
        let all = self.home.index().read().summary(crate::reconcile::Range::ALL).fingerprint();
        Ok(Status {
            now,
            items: all.count as usize,
            fingerprint: all.to_string(),
            home_error: self.health.error(),
            held_back: self.is_held_back(),
            peers: peers
                .iter()
                .zip(self.judgements(peers)?)
                .map(|(peer, judgement)| PeerStatus::of(peer, judgement, now))
                .collect::<Result<_, _>>()?,
        })
    }

    /// The text for Prometheus, with every gauge brought up to date.
    pub async fn render_metrics(self: &Arc<Self>) -> Result<String, StoreError> {
        self.on_disk(|shared| {
            let (metrics, peers) = (&shared.metrics, shared.peers());
            let status = shared.status_of(&peers)?;
            metrics.home_up.set(shared.is_ready().into());
            metrics.index_items.set(status.items as i64);
            metrics.filling_held_back.set(status.held_back.into());
            metrics.store_size.set(shared.store.size_on_disk().cast_signed());
            metrics.store_writable.set(shared.store.ensure_writable().is_ok().into());
            metrics.store_damaged.set(shared.store.damaged_copies() as i64);
            for (peer, status) in peers.iter().zip(&status.peers) {
                let series = &peer.metrics;
                series.failing.set(status.last_error.is_some().into());
                series.logged_in.set((status.logged_in == Some(true)).into());
                series.login_refused.set((status.offers_wait_for_login && peer.has_credentials()).into());
                series.reconciled_at.set(status.last_reconciliation.unwrap_or_default());
                series.reconcile_due.set(status.next_reconciliation.unwrap_or_default());
                series.pulled_at.set(status.last_pull.unwrap_or_default());
                series.backlog.set(status.backlog.cast_signed());
                series.backlog_age.set(status.backlog_age);
                let shortfall = status.completeness.shortfall.unwrap_or_default();
                series.lacking.set(shortfall.items.cast_signed());
                series.lacking_by_policy.set(shortfall.items_by_policy.cast_signed());
                for (gauge, (verdict, _)) in series.completeness.iter().zip(Completeness::ALL) {
                    gauge.set((verdict == status.completeness.verdict).into());
                }
                for (gauge, declined) in
                    series.declined.iter().zip([&status.declined, &status.declined_by_peer])
                {
                    gauge.set(declined.values().sum::<u64>().cast_signed());
                }
            }
            Ok(metrics.render(|name| peers.iter().any(|peer| peer.config.name == name)))
        })
        .await
    }
}
