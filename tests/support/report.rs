//! What `instep sync --json` prints, spelled out apart from the engine because scripts rely on it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::process::Output;

#[derive(Debug)]
pub struct Report {
    pub peers: Vec<PeerReport>,
    pub output: Output,
}

#[derive(Debug, Deserialize)]
pub struct PeerReport {
    pub name: String,
    pub error: Option<String>,
    pub logged_in: bool,
    pub round_trips: usize,
    pub reconcile_bytes: usize,
    /// IDs that home lacked.
    pub found: usize,
    pub fetched: usize,
    pub accepted: usize,
    /// Counts by reason.
    pub refused: BTreeMap<String, usize>,
    /// `CHECK` and `IHAVE` commands issued.
    pub offered: usize,
    /// Articles that the peer accepted.
    pub sent: usize,
    pub backlog: usize,
}

impl Report {
    #[track_caller]
    pub fn parse(output: Output) -> Self {
        #[derive(Deserialize)]
        struct Json {
            ok: bool,
            peers: Vec<PeerReport>,
        }

        let json: Json = serde_json::from_str(&output.stdout).expect("a JSON report on stdout");
        assert_eq!(json.ok, output.code == Some(0), "`ok` contradicts the exit code");
        Self { peers: json.peers, output }
    }

    #[track_caller]
    pub fn peer(&self, name: &str) -> &PeerReport {
        self.peers.iter().find(|peer| peer.name == name).expect("the peer is in the report")
    }
}

impl PeerReport {
    pub fn refused_for(&self, reason: &str) -> usize {
        self.refused.get(reason).copied().unwrap_or_default()
    }
}
