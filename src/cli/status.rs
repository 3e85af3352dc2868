//! `instep status`

use std::process::ExitCode;

use super::access::Access;
use super::{Report, print, print_json};
use crate::daemon::control::ControlRequest;
use crate::report::Status;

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
    status.lines().iter().for_each(print);
    Ok(ExitCode::SUCCESS)
}
