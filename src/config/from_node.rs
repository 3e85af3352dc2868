//! Deriving `instep.toml`, and the `node.toml` that goes with it, from a node's present `node.toml`. No I/O.

use std::net::SocketAddr;
use std::path::Path;

use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::{NodeConfig, groups_for_files};
use crate::nntp::Address;
use crate::protocol::PublicKey;

const ENGINE: &str = "instep";
const PEER_KEYS: [&str; 7] = ["name", "address", "key", "password", "groups", "pull", "accept"];

#[derive(Debug, thiserror::Error)]
pub enum ConversionError {
    /// The file is not valid TOML. The line is not quoted, since it may hold a password.
    #[error("line {0}: {1}")]
    Syntax(usize, String),
    /// The `peer` key is not a list of tables.
    #[error("`peer` is not a list of [[peer]] tables")]
    Peers,
    /// The file was already converted.
    #[error("it has a peer named \"{ENGINE}\" already; give the node.toml from before the engine")]
    Converted,
}

/// What the conversion must know beyond the file.
pub struct Surroundings<'a> {
    /// The engine's data directory, as it is to be written.
    pub data_dir: &'a Path,
    pub listen: SocketAddr,
    pub http: SocketAddr,
    /// The server's `--listen`.
    pub home: &'a Address,
    /// The path of the node's key vault, if found.
    pub key_vault: Option<&'a Path>,
    /// Where the changed `node.toml` will be.
    pub node_config: &'a Path,
}

pub struct Conversion {
    /// The text of `instep.toml`.
    pub engine: String,
    /// The peers to which the server goes on sending, because the engine cannot log in to them as the node.
    pub left_to_the_server: Vec<String>,
    /// The peers to which the server goes on sending, because it asks only those for files.
    pub kept_for_files: Vec<String>,
    /// Whether any peer is an onion service.
    pub needs_tor: bool,
    /// The pattern of the groups whose files the node carries.
    file_groups: String,
    node: DocumentMut,
    listen: SocketAddr,
}

impl Conversion {
    pub fn of(node_toml: &str, surroundings: &Surroundings) -> Result<Self, ConversionError> {
        let mut node: DocumentMut = node_toml.parse().map_err(|error: toml_edit::TomlError| {
            ConversionError::Syntax(
                super::line_at(node_toml, error.span().unwrap_or_default().start),
                error.message().to_owned(),
            )
        })?;
        let peers = match node.remove("peer") {
            None => ArrayOfTables::new(),
            Some(Item::Value(list)) if list.as_array().is_some_and(toml_edit::Array::is_empty) => {
                ArrayOfTables::new()
            }
            Some(peers) => peers.into_array_of_tables().map_err(|_| ConversionError::Peers)?,
        };
        let settings: NodeConfig = toml::from_str(&node.to_string()).unwrap_or_default();
        let mut conversion = Self {
            file_groups: settings.file_groups().map(ToString::to_string).unwrap_or_default(),
            engine: String::new(),
            left_to_the_server: Vec::new(),
            kept_for_files: Vec::new(),
            needs_tor: false,
            node,
            listen: surroundings.listen,
        };
        let (mut at_node, mut at_engine) = (ArrayOfTables::new(), String::new());
        for mut peer in peers {
            at_engine += &format!("\n[[peer]]\n{}", conversion.take_over(&mut peer, surroundings)?);
            at_node.push(peer);
        }
        conversion.node["peer"] = Item::ArrayOfTables(at_node);

        let quoted = |path: &Path| toml_edit::Value::from(path.to_string_lossy().as_ref());
        let socks = if conversion.needs_tor { "socks = \"127.0.0.1:9050\"  # a system Tor\n" } else { "" };
        let key_vault =
            surroundings.key_vault.map(|path| format!("key_vault = {}\n", quoted(path))).unwrap_or_default();
        conversion.engine = format!(
            "data_dir = {}\nlisten = \"{}\"\nhttp = \"{}\"\n{socks}\n\
             [home]\naddress = \"{}\"\nnode_config = {}\n{key_vault}max_aged_manifests = 5000\n{at_engine}",
            quoted(surroundings.data_dir),
            surroundings.listen,
            surroundings.http,
            surroundings.home,
            quoted(surroundings.node_config),
        );
        Ok(conversion)
    }

    /// Returns the engine's table for a peer, and turns off in the node's table what the engine takes over.
    fn take_over(&mut self, peer: &mut Table, surroundings: &Surroundings) -> Result<Table, ConversionError> {
        let text = |key: &str| peer.get(key).and_then(Item::as_str).filter(|text| !text.is_empty());
        let name = text("name").unwrap_or_default().to_owned();
        if name == ENGINE {
            return Err(ConversionError::Converted);
        }
        self.needs_tor |= text("address")
            .and_then(|address| address.parse::<Address>().ok())
            .is_some_and(|address| address.is_onion());
        // The server uses a password only for a peer that has no key.
        let logs_in =
            if text("key").is_some() { surroundings.key_vault.is_some() } else { text("password").is_some() };
        let is_set = |key: &&str| text(key).is_some() || !matches!(*key, "key" | "password");
        let copy = |key: &'static str| Some((key, peer.get(key)?.as_value()?.clone().decorated(" ", "")));
        let mut ours: Table = PEER_KEYS.into_iter().filter(is_set).filter_map(copy).collect();
        set_pattern(peer, "pull", "");
        if logs_in {
            let sent = peer.get("groups").and_then(Item::as_str).unwrap_or("*");
            let kept = groups_for_files(sent, &self.file_groups);
            self.kept_for_files.extend((!kept.is_empty()).then_some(name));
            set_pattern(peer, "groups", &kept);
        } else if peer.get("groups").and_then(Item::as_str) != Some("") {
            ours["groups"] = value("");
            self.left_to_the_server.push(name);
        }
        Ok(ours)
    }

    /// The text of the changed `node.toml`, with its comments.
    pub fn node(mut self, engine_key: &PublicKey) -> String {
        let mut engine = Table::new();
        engine.decor_mut().set_prefix(
            "\n# The peering engine: it gets this node's feed, and answers its requests for attachments.\n",
        );
        engine.extend([
            ("name", ENGINE),
            ("address", &self.listen.to_string()),
            ("key", &engine_key.to_string()),
            ("groups", "*"),
            ("pull", ""),
        ]);
        if let Some(peers) = self.node["peer"].as_array_of_tables_mut() {
            peers.push(engine);
        }
        self.node.to_string()
    }
}

/// Sets a pattern, and keeps any comment on its line.
fn set_pattern(peer: &mut Table, key: &str, text: &str) {
    let mut new = toml_edit::Value::from(text);
    let reason = if text.is_empty() { "instep does this" } else { "files come only from peers that match" };
    match peer.get_mut(key).and_then(Item::as_value_mut) {
        Some(pattern) => {
            *new.decor_mut() = pattern.decor().clone();
            *pattern = new;
        }
        None => peer[key] = value(new.decorated(" ", format!("  # {reason}"))),
    }
}
