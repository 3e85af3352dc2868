//! Every Prometheus metric. Labels come from enums and from the names of configured peers, so they are bounded.

mod declare;
mod peer;
mod tally;

use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry, TextEncoder,
};

use declare::Declare;
pub use peer::PeerMetrics;
pub use tally::Tally;

/// The actors, as `instep_actor_restarts_total` names them.
pub const ACTORS: [&str; 11] = [
    "fetch",
    "peer",
    "offer",
    "feed",
    "files",
    "file_names",
    "inventory",
    "lookup",
    "health",
    "scheduler",
    "upkeep",
];
/// How a repair is made, as `instep_repairs_total` has it.
pub const REPAIR_WAYS: [&str; 2] = ["negentropy", "listing"];

pub struct Metrics {
    registry: Registry,
    pub home_up: IntGauge,
    pub index_items: IntGauge,
    pub filling_held_back: IntGauge,
    pub store_size: IntGauge,
    pub store_writable: IntGauge,
    pub store_damaged: IntGauge,
    pub memory_budget: IntGaugeVec,
    pub memory_drawn: IntGaugeVec,
    pub config_reload_ok: IntGauge,
    pub actor_restarts: IntCounterVec,
    pub feed_articles: IntCounter,
    pub blobs: IntCounterVec,
    pub files: IntGaugeVec,
    pub file_spool: IntGauge,
    pub held_articles: IntGauge,
    pub lookups: IntCounterVec,
    pub listener_connections: IntGauge,
    pub listener_commands: IntCounter,
    pub listener_turned_away: IntCounterVec,
    articles: IntCounterVec,
    refusals: IntCounterVec,
    errors: IntCounterVec,
    bytes: IntCounterVec,
    reconciliations: IntCounterVec,
    repairs: [IntCounterVec; 3],
    reconcile_duration: HistogramVec,
    plain: peer::Families,
    declined: IntGaugeVec,
    completeness: IntGaugeVec,
}

const REPAIR_COUNTERS: [(&str, &str); 3] = [
    ("repairs_total", "Repairs of articles below the cursor."),
    ("repairs_unfinished_total", "Those of them that ran out of rounds."),
    ("repair_articles_total", "Articles fetched by repairs."),
];

impl Default for Metrics {
    fn default() -> Self {
        let new = Declare(Registry::new());
        #[cfg(target_os = "linux")]
        new.0
            .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))
            .expect("it is the first");
        let build = new.gauges("build_info", "Always 1; the labels describe the build.", &["version", "vdf"]);
        build
            .with_label_values(&[env!("CARGO_PKG_VERSION"), &crate::protocol::VERIFIES_RIPENING.to_string()])
            .set(1);
        let duration = HistogramOpts::from(Declare::opts(
            "reconcile_duration_seconds",
            "Time for a reconciliation, with its fetching.",
        ));
        Self {
            home_up: new.gauge("home_up", "1 while home answers, stores articles and shows them."),
            index_items: new.gauge("index_items", "Key-bound manifests that home holds."),
            filling_held_back: new
                .gauge("filling_held_back", "1 while max_aged_manifests keeps manifests from home."),
            store_size: new.gauge("store_size_bytes", "The store's size on disk."),
            store_writable: new.gauge("store_writable", "0 while the disk is too full to write to."),
            store_damaged: new
                .gauge("store_damaged_copies", "Damaged stores that lie moved aside in the data directory."),
            memory_budget: new.gauges("memory_budget_bytes", "The shares of limits.memory.", &["share"]),
            memory_drawn: new.gauges(
                "memory_drawn_bytes",
                "What work under way holds of each share.",
                &["share"],
            ),
            config_reload_ok: new
                .gauge("config_last_reload_successful", "0 if the last SIGHUP found a bad file."),
            actor_restarts: new.counters_for(
                "actor_restarts_total",
                "Restarts after a panic or stop.",
                "actor",
                &ACTORS,
            ),
            feed_articles: new.counter("feed_articles_total", "New articles heard of from home."),
            blobs: new.counters_for(
                "blobs_total",
                "Blobs asked of the listener, by where they were found.",
                "source",
                &["home", "peer", "none"],
            ),
            files: new.gauges(
                "files",
                "Files that home carries and does not have, by where they stand.",
                &["state"],
            ),
            file_spool: new.gauge("file_spool_bytes", "The size of the files that are at hand."),
            held_articles: new.gauge("articles_awaiting_files", "Articles that wait for their files."),
            lookups: new.counters_for(
                "lookups_total",
                "Groups that readers of a partial node asked for and home lacked.",
                "outcome",
                &["found", "missed", "failed", "joined", "limited"],
            ),
            listener_connections: new.gauge("listener_connections", "Open connections to the listener."),
            listener_commands: new.counter("listener_commands_total", "Commands to the listener."),
            listener_turned_away: new.counters_for(
                "listener_turned_away_total",
                "Clients that ran into a limit of the listener.",
                "reason",
                &["connections", "login", "rounds", "rate", "memory"],
            ),
            articles: new.counters(
                "articles_total",
                "Articles by what became of them.",
                &["peer", "direction", "outcome"],
            ),
            refusals: new.counters(
                "refusals_total",
                "Articles that did not cross, by reason.",
                &["peer", "direction", "reason"],
            ),
            errors: new.counters(
                "peer_errors_total",
                "Passes and offer runs that failed.",
                &["peer", "kind"],
            ),
            bytes: new.counters(
                "peer_bytes_total",
                "Bytes on the connections that we dial.",
                &["peer", "direction"],
            ),
            reconciliations: new.counters(
                "reconciliations_total",
                "Reconciliations that ended well.",
                &["peer", "trigger"],
            ),
            reconcile_duration: new
                .add(HistogramVec::new(duration.buckets(vec![1.0, 5.0, 30.0, 300.0, 3600.0]), &["peer"])),
            repairs: REPAIR_COUNTERS.map(|(name, help)| new.counters(name, help, &["peer", "way"])),
            plain: peer::Families::declare(&new),
            declined: new.gauges(
                "declined_articles",
                "Articles remembered as declined.",
                &["peer", "direction"],
            ),
            completeness: new.gauges(
                "completeness",
                "1 for the verdict on home against the peer, and 0 for the others.",
                &["peer", "verdict"],
            ),
            registry: new.0,
        }
    }
}

impl Metrics {
    /// The text that Prometheus scrapes. Series of peers that are no longer configured are left out.
    pub fn render(&self, is_configured: impl Fn(&str) -> bool) -> String {
        let mut families = self.registry.gather();
        for family in &mut families {
            family.mut_metric().retain(|series| {
                series.get_label().iter().all(|label| label.name() != "peer" || is_configured(label.value()))
            });
        }
        families.retain(|family| !family.get_metric().is_empty());
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}
