//! The gauges, which are set from a fresh status at each scrape.

use super::reporter::Reporter;
use crate::actors::{Context, Failure, FileCounts};
use crate::reconcile::completeness::Completeness;
use crate::runtime::blocking;
use crate::store::StoreError;

impl Reporter {
    pub async fn render_metrics(&self) -> Result<String, Failure> {
        let (reporter, files) = (self.clone(), self.files.counts().await?);
        Ok(blocking(move || render(&reporter, files)).await?)
    }
}

fn render(reporter: &Reporter, files: FileCounts) -> Result<String, StoreError> {
    let (Context { metrics, store, memory, .. }, peers) = (&*reporter.context, reporter.peers.all());
    let status = reporter.status_of(&peers, files)?;
    metrics.home_up.set(reporter.health.condition().is_ready().into());
    metrics.index_items.set(status.items as i64);
    metrics.filling_held_back.set(status.held_back.into());
    metrics.store_size.set(store.size_on_disk().cast_signed());
    metrics.store_writable.set(store.ensure_writable().is_ok().into());
    metrics.store_damaged.set(store.damaged_copies() as i64);
    for (share, pool) in memory.shares() {
        metrics.memory_budget.with_label_values(&[share]).set(pool.size() as i64);
        metrics.memory_drawn.with_label_values(&[share]).set(pool.used() as i64);
    }
    for (state, count) in [("wanted", files.wanted), ("at_hand", files.at_hand), ("missing", files.missing)] {
        metrics.files.with_label_values(&[state]).set(count as i64);
    }
    metrics.file_spool.set(files.bytes_at_hand as i64);
    metrics.held_articles.set(files.articles_waiting as i64);
    for (peer, status) in peers.iter().zip(&status.peers) {
        let series = &peer.metrics;
        series.failing.set(status.last_error.is_some().into());
        series.logged_in.set((status.logged_in == Some(true)).into());
        series.login_refused.set((status.offers_wait_for_login && peer.config.has_credentials()).into());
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
        for (gauge, declined) in series.declined.iter().zip([&status.declined, &status.declined_by_peer]) {
            gauge.set(declined.values().sum::<u64>().cast_signed());
        }
    }
    Ok(metrics.render(|name| peers.iter().any(|peer| peer.config.name == name)))
}
