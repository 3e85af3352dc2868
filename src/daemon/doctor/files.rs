//! Whether a node that carries files gets them, through the engine and while that is stopped.

use std::sync::Arc;

use super::Check;
use crate::actors::{Context, Peer};
use crate::config::{NodeConfig, NodePeer, PeerConfig, groups_for_files};
use crate::home::Terms;
use crate::protocol::{GroupId, Wildmat};
use crate::runtime::blocking;
use crate::store::FileSpool;

const FILES: &str = "files";
const NAME_THE_FILE: &str =
    "under [home], set `node_config` to the path of the file that the node is started with";

/// Gives nothing for a home that carries no files and whose `node_config` is in order.
pub(super) async fn check(context: &Context, terms: &Terms, peers: &[Arc<Peer>]) -> Vec<Check> {
    let set_up = match SetUp::read(context, terms).await {
        Ok(Some(set_up)) => set_up,
        other => return Vec::from_iter(other.err()),
    };
    let store = context.store.clone();
    let spool = blocking(move || FileSpool(&store).ensure_writable()).await.err();
    let spool = spool.map(|error| {
        Check::failed(
            FILES,
            error,
            "make `files` in the data directory a directory that the engine can write, or delete it",
        )
    });
    let peers: Vec<_> = peers.iter().map(|peer| &peer.config).collect();
    let of_peers = peers.iter().filter_map(|peer| set_up.peer(peer));
    let mut checks: Vec<_> = spool.into_iter().chain(set_up.engine(context)).chain(of_peers).collect();
    if checks.is_empty() {
        checks.push(if peers.is_empty() || peers.iter().any(|peer| set_up.node.sends(peer, None)) {
            Check::ok(FILES, format!("with {}, home asks the engine for files, and its peers too", set_up.path))
        } else {
            Check::warning(
                FILES,
                "nothing is sent to any peer, so home asks none for files and gets them only while the engine runs",
                format!("if a peer may be sent articles, set its `groups` here and in {}", set_up.path),
            )
        });
    }
    checks
}

/// The configuration of a node that carries files.
struct SetUp {
    node: NodeConfig,
    path: String,
    with_files: String,
    /// Home's groups whose files it carries. Patterns are compared on these.
    groups: Vec<GroupId>,
}

impl SetUp {
    async fn read(context: &Context, terms: &Terms) -> Result<Option<Self>, Check> {
        let (Some(config), Some(server)) = (context.config.server(), context.home.server()) else {
            return Ok(None);
        };
        let Some(file) = config.node_config.clone() else {
            let finding = "home carries files, and the engine cannot see whether it can get them by itself";
            return terms
                .files
                .as_ref()
                .map_or(Ok(None), |_| Err(Check::failed(FILES, finding, NAME_THE_FILE)));
        };
        let path = file.display().to_string();
        let node = blocking(move || NodeConfig::load(&file)).await;
        let node = node.map_err(|error| Check::failed("node_config", error, NAME_THE_FILE))?;
        if node.engine(context.keys.engine.public()).is_none() {
            let finding = format!("{path} does not list the engine, so the node runs with another file");
            return Err(Check::failed("node_config", finding, NAME_THE_FILE));
        }
        let has_changed = terms.node.as_ref() != Some(&node);
        match (node.file_groups(), &terms.files) {
            (None, None) => Ok(None),
            (Some(with_files), Some(_)) if !has_changed => {
                let mut groups = server.groups().await.unwrap_or_default();
                groups.retain(|group| with_files.matches(group.as_str()));
                Ok(Some(Self { with_files: with_files.to_string(), node, path, groups }))
            }
            _ => Err(Check::failed(
                FILES,
                format!("{path} has changed since the node started"),
                "restart the node with that file",
            )),
        }
    }

    fn engine(&self, context: &Context) -> Option<Check> {
        let engine = self.node.engine(context.keys.engine.public())?;
        let Some(listen) = context.config.listen else {
            return Some(Check::warning(
                FILES,
                "there is no listener, so home fetches each file itself",
                "set `listen`",
            ));
        };
        let remedy =
            self.remedy(format!("give the engine's [[peer]] address = \"{listen}\" and groups = \"*\""));
        if self.leaves_out(engine, &Wildmat::everything()) {
            return Some(Check::failed(FILES, "home does not ask the engine for all files", remedy));
        }
        let has_our_port =
            engine.address().is_some_and(|it| it.to_string().ends_with(&format!(":{}", listen.port())));
        (!has_our_port)
            .then(|| Check::warning(FILES, "home asks for files at another port than the listener's", remedy))
    }

    fn peer(&self, peer: &PeerConfig) -> Option<Check> {
        let PeerConfig { name, address, groups, .. } = peer;
        let needed =
            Some(groups_for_files(&groups.to_string(), &self.with_files)).filter(|it| !it.is_empty())?;
        let unasked =
            format!("home does not ask {name} for all files, so it loses some while the engine is stopped");
        let Some(listed) = self.node.peer(peer) else {
            let change = format!(
                "add a [[peer]] for {name} as it is here, but with groups = {needed:?} and pull = \"\""
            );
            return Some(Check::failed(FILES, unasked, self.remedy(change)));
        };
        let remedy = self.remedy(format!("set groups = {needed:?} for the [[peer]] {name}"));
        if self.leaves_out(listed, groups) {
            Some(Check::failed(FILES, unasked, remedy))
        } else if self.has_more(listed.groups(), groups) {
            Some(Check::failed(
                FILES,
                format!("home itself sends {name} groups that its `groups` here leaves out"),
                remedy,
            ))
        } else {
            let remedy = self.remedy(format!("unless both reach it, set address = \"{address}\""));
            let finding = format!("home has another address for {name} than the engine");
            (listed.address() != Some(address)).then(|| Check::warning(FILES, finding, remedy))
        }
    }

    fn leaves_out(&self, listed: &NodePeer, needed: &Wildmat) -> bool {
        listed.groups().is_nothing() || self.has_more(needed, listed.groups())
    }

    fn has_more(&self, one: &Wildmat, other: &Wildmat) -> bool {
        self.groups.iter().any(|group| one.matches(group.as_str()) && !other.matches(group.as_str()))
    }

    fn remedy(&self, change: String) -> String {
        format!("in {}, {change}, and restart the node", self.path)
    }
}
