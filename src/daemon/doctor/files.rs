//! Whether a node that carries files can get them while the engine is stopped.

use std::sync::Arc;

use super::Check;
use crate::actors::{Context, Peer};
use crate::config::{NodeConfig, PeerConfig, groups_for_files};
use crate::home::Terms;
use crate::protocol::{GroupId, Wildmat};
use crate::runtime::blocking;

const FILES: &str = "files";
const NAME_THE_FILE: &str =
    "under [home], set `node_config` to the path of the file that the node is started with";

/// Gives nothing for a home that carries no files and whose `node_config` is in order.
pub(super) async fn check(context: &Context, terms: &Terms, peers: &[Arc<Peer>]) -> Option<Check> {
    let Some(path) = context.config.server()?.node_config.clone() else {
        let finding = "home carries files, and the engine cannot see whether it can get them by itself";
        return terms.files.is_some().then(|| Check::failed(FILES, finding, NAME_THE_FILE));
    };
    let shown = path.display().to_string();
    let node = match blocking(move || NodeConfig::load(&path)).await {
        Ok(node) => node,
        Err(error) => return Some(Check::failed("node_config", error, NAME_THE_FILE)),
    };
    let Some(of_engine) = node.groups_of_engine(context.keys.engine.public()) else {
        let finding = format!("{shown} does not list the engine, so the node runs with another file");
        return Some(Check::failed("node_config", finding, NAME_THE_FILE));
    };
    let with_files = match (node.file_groups(), &terms.files) {
        (None, None) => return None,
        (Some(groups), Some(_)) => groups,
        _ => {
            let finding = format!("{shown} and the running node disagree on whether it carries files");
            return Some(Check::failed(FILES, finding, "restart the node with that file"));
        }
    };
    let mut groups = context.home.server()?.groups().await.unwrap_or_default();
    groups.retain(|group| with_files.matches(group.as_str()));

    let needed = |sent: &Wildmat| groups_for_files(&sent.to_string(), &with_files.to_string());
    let falls_short = |at_node: Option<&Wildmat>, sent: &Wildmat| {
        let is_left_out = |at_node: &Wildmat, group: &GroupId| {
            sent.matches(group.as_str()) && !at_node.matches(group.as_str())
        };
        !needed(sent).is_empty()
            && at_node.is_none_or(|it| it.is_nothing() || groups.iter().any(|group| is_left_out(it, group)))
    };
    if falls_short(Some(of_engine), &Wildmat::everything()) {
        let remedy = format!("in {shown}, give the engine's [[peer]] groups = \"*\", and restart the node");
        return Some(Check::failed(FILES, "home does not ask the engine for all files", remedy));
    }
    let sends_more = |peer: &&PeerConfig| {
        let is_extra =
            |group: &GroupId| node.sends(peer, Some(group)) && !peer.groups.matches(group.as_str());
        peer.is_fed() && groups.iter().any(is_extra)
    };
    if let Some(peer) = peers.iter().map(|peer| &peer.config).find(sends_more) {
        let finding = format!("home itself sends {} groups that its `groups` here leaves out", peer.name);
        let remedy =
            format!("in {shown}, set groups = {:?} for it, and restart the node", needed(&peer.groups));
        return Some(Check::failed(FILES, finding, remedy));
    }
    let unasked =
        peers.iter().map(|peer| &peer.config).filter(|it| falls_short(node.groups_of(it), &it.groups));
    let changes: Vec<_> = unasked
        .map(|peer| format!("groups = {:?} for the [[peer]] {}", needed(&peer.groups), peer.name))
        .collect();
    Some(if !changes.is_empty() {
        Check::failed(
            FILES,
            "home does not ask all its peers for files, so it loses some while the engine is stopped",
            format!("in {shown}, set {}, and restart the node", changes.join(", ")),
        )
    } else if peers.is_empty() || peers.iter().any(|peer| node.sends(&peer.config, None)) {
        Check::ok(FILES, "home asks the engine for files, and its peers too")
    } else {
        Check::warning(
            FILES,
            "nothing is sent to any peer, so home asks none for files and gets them only while the engine runs",
            format!("if a peer may be sent articles, set its `groups` here and in {shown}"),
        )
    })
}
