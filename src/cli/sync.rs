//! `instep sync`

use std::convert::Infallible;
use std::process::ExitCode;

use super::access::Access;
use super::progress::{self, BARS, REDRAW_EVERY};
use super::run::stop_signal;
use super::{ConfigFile, Usage, exit_code, print, print_json, table};
use crate::actors::{HELD_BACK, PeerReport, SyncReport};
use crate::daemon::control::ControlRequest;
use crate::report::Status;
use crate::report::words::by_reason;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// Only this peer
    #[arg(long, value_name = "NAME")]
    peer: Option<String>,
    /// Also look for articles that lie below the cursor
    #[arg(long)]
    repair: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let config = options.file.load()?;
    if let Some(name) =
        options.peer.as_ref().filter(|name| !config.peers.iter().any(|peer| peer.name == **name))
    {
        return Err(Usage(format!("{} has no peer named {name:?}", options.file.config.display())).into());
    }
    let access = Access::for_peering(config).await?;
    let stop = stop_signal()?;
    let report: SyncReport = tokio::select! {
        biased;
        Ok(never) = show_progress(&access, options.peer.as_deref()) => match never {},
        Ok(never) = access.answer_others() => match never {},
        never = access.serve_files() => match never {},
        report = access.ask(ControlRequest::Sync { only: options.peer.clone(), repair: options.repair }) => report?,
        () = stop => {
            let sequel = if access.is_daemon() { "the daemon goes on" } else { "the next pass goes on from here" };
            access.close().await?;
            anyhow::bail!("interrupted; {sequel}");
        }
    };
    if options.json {
        print_json(&report)?;
    } else if !report.peers.is_empty() {
        print(summary("peer", &report.peers));
        for peer in &report.peers {
            peer.repair
                .iter()
                .for_each(|repair| print(format_args!("Repaired from {} {repair}.", peer.name)));
            if peer.error.is_none() && !peer.logged_in && peer.backlog > 0 {
                print(format_args!(
                    "Offers wait until {} accepts our login; see `instep doctor`.",
                    peer.name
                ));
            }
        }
    } else if report.ok {
        print("There is no peer to pull from or send to.");
    }
    let status: Option<Status> = access.ask(ControlRequest::Status).await.ok();
    if let Some(files) = status.as_ref().and_then(Status::files_line).filter(|_| !options.json) {
        print(files);
    }
    if status.is_some_and(|status| status.held_back) {
        eprintln!("instep: {HELD_BACK}");
    }
    for peer in &report.peers {
        peer.error.iter().for_each(|error| eprintln!("instep: the pass over {} failed: {error}", peer.name));
    }
    report.error.iter().for_each(|error| eprintln!("instep: {error}"));
    Ok(exit_code(report.ok))
}

pub(super) fn summary(first_column: &str, peers: &[PeerReport]) -> String {
    let row = |peer: &PeerReport| {
        let tally = &peer.tally;
        let [found, fetched, accepted, offered, sent, waiting] =
            [tally.found, tally.fetched, tally.accepted, tally.offered, tally.sent, peer.backlog]
                .map(|count| count.to_string());
        [
            peer.name.clone(),
            found,
            fetched,
            accepted,
            by_reason(&tally.refused),
            offered,
            sent,
            by_reason(&tally.not_sent),
            waiting,
            tally.files.to_string(),
            tally.files_not_found.to_string(),
        ]
    };
    let header = [
        first_column,
        "found",
        "fetched",
        "accepted",
        "refused",
        "offered",
        "sent",
        "not sent",
        "waiting",
        "files",
        "files not found",
    ];
    let has_files = peers.iter().any(|peer| peer.tally.files + peer.tally.files_not_found > 0);
    let columns = if has_files { header.len() } else { header.len() - 2 };
    table(&header[..columns], peers.iter().map(|peer| row(peer).into_iter().take(columns)))
}

/// One bar for each peer, counting articles in both directions.
async fn show_progress(access: &Access, only: Option<&str>) -> anyhow::Result<Infallible> {
    anyhow::ensure!(!BARS.is_hidden(), "there is no terminal");
    let before: Status = access.ask(ControlRequest::Status).await?;
    let shown = before.peers.iter().filter(|peer| only.is_none_or(|name| name == peer.name));
    let bars: Vec<_> = shown.map(|peer| (peer, progress::bar(&peer.name, 0))).collect();
    loop {
        tokio::time::sleep(REDRAW_EVERY).await;
        let status: Status = access.ask(ControlRequest::Status).await?;
        for (before, bar) in &bars {
            let Some(now) = status.peers.iter().find(|peer| peer.name == before.name) else { continue };
            let done = now.tally.since(&before.tally);
            let (received, offered) = (done.accepted + done.refused.values().sum::<u64>(), done.offered);
            bar.set_length(done.found.max(received) + now.expected + offered + now.backlog);
            bar.set_position(received + offered);
            bar.set_message(if now.state == "idle" && now.backlog > 0 {
                "offering".to_owned()
            } else {
                now.state.clone()
            });
        }
    }
}
