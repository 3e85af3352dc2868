//! Writing `node.toml` and `instep.toml`, which share their `[[peer]]` tables.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use toml::{Table, Value};

#[derive(Default)]
pub struct Config(Table);

impl Config {
    /// Sets `key`, or `table.key`.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        let (table, key) = match path.split_once('.') {
            Some((name, key)) => {
                let table = self.0.entry(name).or_insert_with(|| Table::new().into());
                (table.as_table_mut().expect("a table"), key)
            }
            None => (&mut self.0, path),
        };
        table.insert(key.to_owned(), value.into());
    }

    /// Adds a peer, in place of any with its name.
    pub fn set_peer(&mut self, peer: Peer) {
        let peers = self.0.entry("peer").or_insert_with(|| Value::Array(Vec::new()));
        let peers = peers.as_array_mut().expect("an array of peers");
        peers.retain(|other| other["name"] != peer.0["name"]);
        peers.push(peer.0.into());
    }

    pub fn remove_peer(&mut self, name: &str) {
        let peers = self.0.get_mut("peer").and_then(Value::as_array_mut).expect("an array of peers");
        peers.retain(|peer| peer["name"].as_str() != Some(name));
    }

    pub fn write(&self, path: &Path) {
        fs::write(path, self.0.to_string()).expect("write a configuration");
    }
}

#[derive(Clone)]
pub struct Peer(Table);

impl Peer {
    pub fn new(name: &str, address: impl Display) -> Self {
        Self(Table::new()).set("name", name).at(address)
    }

    /// The same peer at another address, such as a proxy's.
    pub fn at(self, address: impl Display) -> Self {
        self.set("address", address.to_string())
    }

    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.to_owned(), value.into());
        self
    }

    pub fn without(mut self, key: &str) -> Self {
        self.0.remove(key);
        self
    }

    /// A peer that may log in, but is neither fed nor pulled from.
    pub fn passive(self) -> Self {
        self.set("groups", "").set("pull", "")
    }
}
