//! The commands, one to a file.

mod access;
mod check_config;
mod demo;
mod diff;
mod doctor;
mod generate;
mod init;
mod key;
mod logging;
mod manual;
mod progress;
mod run;
mod status;
mod sync;
mod why;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use comfy_table::Row;

use crate::config::{Config, ConfigError, SecretError};
use crate::daemon::DaemonError;
use crate::home::HomeError;

const DEFAULT_CONFIG: &str = "instep.toml";

/// Keeps a news server in step with its peers.
#[derive(Parser)]
#[command(name = "instep", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How log lines are written. RUST_LOG chooses how many.
    #[arg(long, global = true, value_enum, default_value_t, env = "INSTEP_LOG_FORMAT")]
    log_format: logging::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Write a configuration, from a node's node.toml if there is one
    Init(init::Options),
    /// Check the configuration, offline
    CheckConfig(Report),
    /// Try everything out: home, the proxy and each peer
    Doctor(Report),
    /// Run the daemon. SIGHUP reloads the peers; SIGTERM stops it
    Run(ConfigFile),
    /// Make one whole pass now: reconcile, pull and offer
    Sync(sync::Options),
    /// Show where things stand with each peer
    Status(Report),
    /// Tell what became of an article or a group's manifest
    Why(why::Options),
    /// Compare the key-bound state of two servers
    Diff(diff::Options),
    /// Print the engine's public key, making it if need be
    Key(ConfigFile),
    /// Watch three engines on loopback converge
    Demo(demo::Options),
    /// Make signed test articles and hand them to a server or an embedded store
    Generate(generate::Options),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Man { directory: PathBuf },
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_CONFIG, env = "INSTEP_CONFIG")]
    config: PathBuf,
}

#[derive(Args)]
struct Report {
    #[command(flatten)]
    file: ConfigFile,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl ConfigFile {
    fn load(&self) -> Result<Config, ConfigError> {
        Config::load(&self.config)
    }
}

/// A mistake on the command line that only shows later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// Runs the command line. The exit code is 1 where something failed, and 2 for bad usage or configuration.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::start(cli.log_format, if matches!(cli.command, Command::Run(_)) { "info" } else { "warn" });
    let result = actix_rt::System::with_tokio_rt(runtime).block_on(async {
        match cli.command {
            Command::Init(options) => init::run(&options),
            Command::CheckConfig(options) => check_config::run(&options),
            Command::Doctor(options) => doctor::run(&options).await,
            Command::Status(options) => status::run(&options).await,
            Command::Why(options) => why::run(options).await,
            Command::Diff(options) => diff::run(options).await,
            Command::Completions { shell } => manual::completions(shell),
            Command::Man { directory } => manual::man(&directory),
            Command::Run(file) => run::run(&file).await,
            Command::Sync(options) => sync::run(options).await,
            Command::Key(file) => key::run(&file),
            Command::Demo(options) => demo::run(options).await,
            Command::Generate(options) => generate::run(options).await,
        }
    });
    result.unwrap_or_else(|error| {
        logging::last_words(cli.log_format, &explained(&error));
        let is_usage = error.is::<Usage>()
            || error.is::<ConfigError>()
            || error.is::<SecretError>()
            || matches!(error.downcast_ref(), Some(HomeError::NeedsVdf))
            || matches!(error.downcast_ref(), Some(DaemonError::Open(HomeError::NeedsVdf)));
        ExitCode::from(if is_usage { 2 } else { 1 })
    })
}

fn explained(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(ConfigError::Unreadable { path, cause }) if cause.kind() == std::io::ErrorKind::NotFound => {
            format!("there is no {}; `instep init` writes one, and --config names another", path.display())
        }
        _ => format!("{error:#}"),
    }
}

fn exit_code(ok: bool) -> ExitCode {
    if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints a report. A reader that has gone, as after `| head`, is no failure.
fn print(text: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{text}");
}

fn print_json(report: &impl serde::Serialize) -> anyhow::Result<()> {
    print(serde_json::to_string_pretty(report)?);
    Ok(())
}

fn table(header: impl Into<Row>, rows: impl IntoIterator<Item: Into<Row>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    table.trim_fmt()
}

/// One thread for the network, and a bounded pool for the disk and the checks, however many peers there are.
fn runtime() -> tokio::runtime::Runtime {
    let pool = 16 + std::thread::available_parallelism().map_or(1, usize::from);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder
        .enable_all()
        .max_blocking_threads(pool)
        .build()
        .expect("the system gives a process its event queue")
}
