//! `instep status`

use std::process::ExitCode;

use super::access::Access;
use super::{Report, ago, ahead, by_reason, print, print_json, span};
use crate::actors::{HELD_BACK, PeerStatus, Status};
use crate::daemon::control::ControlRequest;
use crate::protocol::Timestamp;
use crate::reconcile::completeness::Completeness;

pub(super) async fn run(options: &Report) -> anyhow::Result<ExitCode> {
    let access = Access::for_looking(options.file.load()?).await?;
    if access.is_daemon() {
        access.ask::<()>(ControlRequest::Refresh).await?;
    }
    let status: Status = access.ask(ControlRequest::Status).await?;
    if options.json {
        let mut report = serde_json::to_value(&status)?;
        report["running"] = access.is_daemon().into();
        print_json(&report)?;
        return Ok(ExitCode::SUCCESS);
    }
    print(if access.is_daemon() {
        "The engine is running."
    } else if access.lacks_store() {
        "The engine is not running, and `data_dir` holds no store yet."
    } else {
        "The engine is not running; this is where it left off."
    });
    // A plain NNTP home never has any.
    if status.items > 0 {
        print(format_args!(
            "Key-bound manifests last seen at home: {} (fingerprint {}).",
            status.items, status.fingerprint
        ));
    }
    status.home_error.iter().for_each(|error| print(format_args!("Work is waiting: {error}.")));
    if status.held_back {
        print(format_args!("Note: {HELD_BACK}."));
    }
    for peer in &status.peers {
        let login = if peer.offers_wait_for_login {
            ", as a reader: offers wait until it accepts our login"
        } else {
            ""
        };
        print(format_args!("\n{}: {}{login}", peer.name, peer.state));
        lines(peer, status.now)
            .into_iter()
            .for_each(|(label, text)| print(format_args!("  {label:14}{text}")));
    }
    Ok(ExitCode::SUCCESS)
}

fn lines(peer: &PeerStatus, now: Timestamp) -> Vec<(&'static str, String)> {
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
