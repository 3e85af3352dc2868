//! `instep why`

use std::process::ExitCode;

use super::access::Access;
use super::{Report, print, print_json};
use crate::config::existing_engine_key;
use crate::daemon::control::ControlRequest;
use crate::report::words::{ago, ahead};
use crate::report::{Explanation, Topic, UNASKED};
use crate::runtime::Clock;
use crate::store::Direction;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A Message-ID or a Group ID
    #[arg(value_name = "ID-OR-GROUP")]
    topic: Topic,
    #[command(flatten)]
    report: Report,
}

pub(super) async fn run(Options { topic, report }: Options) -> anyhow::Result<ExitCode> {
    let config = report.file.load()?;
    let explanation: Explanation = if existing_engine_key(&config.data_dir)?.is_some() {
        Access::for_looking(config).await?.ask(ControlRequest::Why(topic)).await?
    } else {
        let remark = format!("{UNASKED} ({} holds no key yet)", config.data_dir.display());
        Explanation { remark: Some(remark), ..Explanation::default() }
    };
    if report.json {
        print_json(&explanation)?;
        return Ok(ExitCode::SUCCESS);
    }
    let now = Clock::system().now();
    match (&explanation.held, &explanation.remark) {
        (Some(id), _) => {
            let source = explanation.source.as_ref().map(|peer| format!(" from {peer}")).unwrap_or_default();
            let arrival = explanation
                .arrived
                .map(|at| format!(", which came{source} {}", ago(at, now)))
                .unwrap_or_default();
            print(format_args!("held: home has {id}{arrival}"));
        }
        (None, Some(remark)) if remark.starts_with(UNASKED) => print(format_args!("unknown: {remark}")),
        (None, Some(remark)) => print(format_args!("not held: {remark}")),
        (None, None) if explanation.peers.is_empty() => print(
            "not held, and no peer has listed or offered it, or the one that did had lost it; `instep sync` asks them now",
        ),
        (None, None) => print("not held"),
    }
    for file in &explanation.files {
        print(format_args!("file {} of {} bytes ({}): {}", file.id, file.size, file.state, file.explanation));
    }
    for standing in &explanation.peers {
        let way = if standing.direction == Direction::In { "from" } else { "for" };
        let next = standing.next_try.map(|at| format!("; next try {}", ahead(at, now))).unwrap_or_default();
        print(format_args!(
            "{} {way} {} {} ({}): {}{next}",
            standing.state,
            standing.peer,
            ago(standing.at, now),
            standing.reason,
            standing.explanation
        ));
    }
    Ok(ExitCode::SUCCESS)
}
