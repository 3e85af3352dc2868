//! `instep run`

use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use super::ConfigFile;
use crate::config::Keys;
use crate::daemon::Daemon;
use crate::runtime::Clock;

pub(super) async fn run(file: &ConfigFile) -> anyhow::Result<ExitCode> {
    // First of all, since opening the vault takes a while and an unhandled SIGHUP ends the process.
    let mut hangups = signal(SignalKind::hangup())?;
    let config = file.load()?;
    let keys = Keys::load(&config)?;
    let stop = stop_signal()?;
    let daemon = Daemon::bind(config, keys, Clock::system()).await?;
    let reloads = async {
        while hangups.recv().await.is_some() {
            daemon.reload(file.load()).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        result = daemon.run(stop) => result?,
        () = reloads => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// Resolves at SIGTERM or SIGINT.
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
