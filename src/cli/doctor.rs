//! `instep doctor`

use std::process::ExitCode;

use super::access::Access;
use super::{Report, exit_code, print, print_json};
use crate::daemon::control::ControlRequest;
use crate::daemon::doctor::{Check, Grade};

pub(super) async fn run(options: &Report) -> anyhow::Result<ExitCode> {
    let access = Access::for_peering(options.file.load()?).await?;
    let checks: Vec<Check> = access.ask(ControlRequest::Doctor { is_running: access.is_daemon() }).await?;
    let ok = checks.iter().all(|check| check.grade != Grade::Failed);
    if options.json {
        print_json(&serde_json::json!({ "ok": ok, "checks": checks }))?;
        return Ok(exit_code(ok));
    }
    for Check { subject, grade, finding, remedy } in &checks {
        let (word, colour) = match grade {
            Grade::Ok => ("ok", console::Color::Green),
            Grade::Warning => ("warning", console::Color::Yellow),
            Grade::Failed => ("FAILED", console::Color::Red),
        };
        print(format_args!("{:8}{subject}: {finding}", console::style(word).fg(colour)));
        remedy.iter().for_each(|remedy| print(format_args!("{:8}remedy: {remedy}", "")));
    }
    Ok(exit_code(ok))
}
