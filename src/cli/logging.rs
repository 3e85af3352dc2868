//! Log lines, on standard error.

use std::io::{self, Write};

use tracing_subscriber::EnvFilter;

use super::progress::BARS;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

/// Writes a line above the progress bars, if any are showing.
struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn start(format: Format, level: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| format!("instep={level}").into());
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(|| AboveBars);
    match format {
        Format::Text => logger.with_ansi(console::colors_enabled_stderr()).init(),
        Format::Json => logger.json().flatten_event(true).init(),
    }
}

/// Says why the command failed. A collector of JSON lines must get this one most of all.
pub(super) fn last_words(format: Format, error: &str) {
    match format {
        Format::Json if tracing::enabled!(tracing::Level::ERROR) => tracing::error!("{error}"),
        _ => eprintln!("instep: {error}"),
    }
}
