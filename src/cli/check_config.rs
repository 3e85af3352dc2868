//! `instep check-config`

use std::process::ExitCode;

use super::{Report, Usage, print, print_json, table};
use crate::config::{HomeConfig, PeerConfig};
use crate::home::Embedded;

const COLUMNS: [&str; 6] = ["name", "address", "login", "groups", "pull", "accept"];

pub(super) fn run(options: &Report) -> anyhow::Result<ExitCode> {
    let config = options.file.load()?;
    let home = match &config.home {
        HomeConfig::Server(server) => {
            for path in [&server.key_vault, &server.passphrase_file].into_iter().flatten() {
                std::fs::File::open(path)
                    .map_err(|error| Usage(format!("cannot read {}: {error}", path.display())))?;
            }
            format!("the server at {}", server.address)
        }
        HomeConfig::Embedded(policy) => {
            Embedded::check_build(policy).map(|()| "the embedded store".to_owned())?
        }
    };
    let peers = config.peers.iter().map(row);
    if options.json {
        let peers: Vec<std::collections::BTreeMap<_, _>> =
            peers.map(|row| COLUMNS.into_iter().zip(row).collect()).collect();
        print_json(&serde_json::json!({
            "home": home,
            "listen": config.listen,
            "http": config.http,
            "key_bound": config.key_bound,
            "peers": peers,
        }))?;
    } else {
        print(format_args!("The configuration is valid. Home is {home}."));
        print(if config.peers.is_empty() { "There are no peers.".to_owned() } else { table(COLUMNS, peers) });
    }
    Ok(ExitCode::SUCCESS)
}

fn row(peer: &PeerConfig) -> [String; 6] {
    let login = match (&peer.key, &peer.password) {
        (Some(_), Some(_)) => "key or password",
        (Some(_), None) => "key",
        (None, Some(_)) => "password",
        (None, None) => "none",
    };
    let [groups, pull, accept] = [&peer.groups, &peer.pull, &peer.accept]
        .map(|pattern| if pattern.is_nothing() { "nothing".into() } else { pattern.to_string() });
    [peer.name.clone(), peer.address.to_string(), login.to_owned(), groups, pull, accept]
}
