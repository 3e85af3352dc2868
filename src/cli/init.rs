//! `instep init` writes a first configuration, for a node's peers or for an embedded store.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf, absolute};
use std::process::ExitCode;

use anyhow::Context;

use super::{ConfigFile, Usage, print};
use crate::config::from_node::{Conversion, Surroundings};
use crate::config::{Config, PASSPHRASE_VARIABLE, engine_key};
use crate::nntp::Address;
use crate::protocol::VERIFIES_RIPENING;

const NODE_TOML: &str = "node.toml";
const VAULT: &str = "node_key.vault";

#[derive(clap::Args)]
pub(super) struct Options {
    /// The node's configuration. Without one here or in this directory, the set-up is an embedded store
    #[arg(value_name = "NODE_TOML")]
    node_toml: Option<PathBuf>,
    /// The node's --data directory, if it is neither that of NODE_TOML nor node-data in it
    #[arg(long, value_name = "DIR")]
    node_data: Option<PathBuf>,
    /// The node's --listen address
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:1119")]
    home: Address,
    /// Where the engine is to answer NNTP
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:1120")]
    listen: SocketAddr,
    /// Where the engine is to serve metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9120")]
    http: SocketAddr,
    /// The engine's data directory, relative to its configuration file
    #[arg(long, value_name = "DIR", default_value = "instep-data")]
    data_dir: PathBuf,
    /// Overwrite the files that an earlier run wrote
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    file: ConfigFile,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    match options.node_toml.clone().or_else(|| Path::new(NODE_TOML).exists().then(|| NODE_TOML.into())) {
        Some(node_toml) => beside_a_server(options, &node_toml)?,
        None => embedded(options)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn beside_a_server(options: &Options, node_toml: &Path) -> anyhow::Result<()> {
    let (ours, theirs) = (&options.file.config, node_toml.with_file_name("node.instep.toml"));
    options.refuse_overwrite(&[ours, &theirs])?;
    let mistake = |cause: String| Usage(format!("{}: {cause}", node_toml.display()));
    let text = fs::read_to_string(node_toml).map_err(|error| mistake(error.to_string()))?;
    if [ours, &theirs].iter().any(|path| path.canonicalize().ok() == node_toml.canonicalize().ok()) {
        return Err(
            mistake("it would be overwritten; give the node.toml from before the engine".into()).into()
        );
    }
    let (key_vault, node_config) = (find_vault(options, node_toml)?, absolute(&theirs)?);
    let surroundings = Surroundings {
        data_dir: &options.data_dir,
        listen: options.listen,
        http: options.http,
        home: &options.home,
        key_vault: key_vault.as_deref(),
        node_config: &node_config,
    };
    let conversion = Conversion::of(&text, &surroundings).map_err(|error| mistake(error.to_string()))?;
    let config = Config::parse(&conversion.engine, ours)
        .map_err(|error| mistake(format!("one of its peers cannot be used: {}", error.cause())))?;
    let steps = next_steps(&conversion, &theirs, key_vault.as_deref(), ours);
    write_private(ours, &conversion.engine)?;
    write_private(&theirs, &conversion.node(&engine_key(&config.data_dir)?.public()))?;
    print(format_args!(
        "Wrote {} and {}. {} is unchanged.\n\nNext:",
        ours.display(),
        theirs.display(),
        node_toml.display()
    ));
    steps.iter().zip(1..).for_each(|(step, number)| print(format_args!("{number}. {step}")));
    Ok(())
}

fn find_vault(options: &Options, node_toml: &Path) -> anyhow::Result<Option<PathBuf>> {
    let found = match options.node_data.as_ref().map(|directory| directory.join(VAULT)) {
        Some(vault) if !vault.exists() => {
            return Err(Usage(format!("there is no {}", vault.display())).into());
        }
        Some(vault) => Some(vault),
        None => [node_toml.with_file_name(VAULT), node_toml.with_file_name("node-data").join(VAULT)]
            .into_iter()
            .find(|vault| vault.exists()),
    };
    Ok(found.map(absolute).transpose()?)
}

fn next_steps(
    conversion: &Conversion,
    node_toml: &Path,
    key_vault: Option<&Path>,
    ours: &Path,
) -> Vec<String> {
    let mut steps = Vec::new();
    if !conversion.left_to_the_server.is_empty() {
        let remedy = if key_vault.is_some() {
            "give them a `key` or `password` in node.toml, and run this again with --force"
        } else {
            "run this again with --force and --node-data, the directory of node_key.vault"
        };
        let peers = conversion.left_to_the_server.join(", ");
        steps.push(format!(
            "The server goes on sending to {peers}, since the engine cannot log in there as the node. To \
             change that, {remedy}."
        ));
    }
    if !conversion.kept_for_files.is_empty() {
        steps.push(format!(
            "Leave `groups` set for {} in {}. With it the node can fetch files while the engine is stopped.",
            conversion.kept_for_files.join(", "),
            node_toml.display()
        ));
    }
    if key_vault.is_some() {
        steps.push(format!(
            "Give the engine the node's passphrase: set {PASSPHRASE_VARIABLE} or `passphrase_file`, or type \
             it when asked."
        ));
    }
    if conversion.needs_tor {
        steps.push(
            "Start a system Tor (`apt install tor`) for `socks`. The node's own Tor picks a random port."
                .into(),
        );
    }
    let database = key_vault.and_then(Path::parent).unwrap_or(Path::new("NODE_DATA")).join("articles.sqlite");
    steps.push(format!(
        "Stop the node, and add an index to its database, without which old manifests would stall it:\n     \
         sqlite3 '{}' 'CREATE INDEX IF NOT EXISTS groups_manifest_id ON groups(manifest_id)'\n   \
         Then set max_aged_manifests = \"unlimited\" in {}.",
        database.display(),
        ours.display()
    ));
    steps.push(format!("Start the node as before, but with --config {}", node_toml.display()));
    steps.push(last_step(ours));
    steps
}

fn last_step(config: &Path) -> String {
    let option = if config == Path::new(super::DEFAULT_CONFIG) {
        String::new()
    } else {
        format!(" --config {}", config.display())
    };
    format!("Start `instep run{option}`, and try everything out with `instep doctor{option}`.")
}

fn embedded(options: &Options) -> anyhow::Result<()> {
    let path = &options.file.config;
    options.refuse_overwrite(&[path])?;
    let min_ripe = if VERIFIES_RIPENING {
        "0"
    } else {
        "\"-\"  # 0, which nodes ask for, needs a build with `--features vdf`"
    };
    let text = format!(
        "data_dir = {}\nlisten = \"{}\"\nhttp = \"{}\"\n\
         # socks = \"127.0.0.1:9050\"  # a system Tor, for onion peers\n\n\
         [policy]\nmin_pow = 18\nmin_ripe = {min_ripe}\n\n\
         # [[peer]]\n# name = \"example\"\n# address = \"example.onion\"\n# key = \"ed25519:...\"\n",
        toml_edit::Value::from(options.data_dir.to_string_lossy().as_ref()),
        options.listen,
        options.http,
    );
    let key = engine_key(&Config::parse(&text, path)?.data_dir)?.public();
    write_private(path, &text)?;
    print(format_args!(
        "There is no {NODE_TOML} here, so {} sets up an embedded store. To run beside a node, give the path \
         of its {NODE_TOML}.\n\nNext:\n\
         1. Add your peers to it, and give their operators this key: {key}\n\
         2. {}",
        path.display(),
        last_step(path)
    ));
    Ok(())
}

impl Options {
    fn refuse_overwrite(&self, paths: &[&PathBuf]) -> Result<(), Usage> {
        match paths.iter().find(|path| path.exists() && !self.force) {
            Some(path) => Err(Usage(format!("{} exists; --force overwrites it", path.display()))),
            None => Ok(()),
        }
    }
}

/// Writes a file that only its owner can read, since it may hold passwords.
fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}
