//! Removing groups (UN-RFC 0013).

use super::articles::{Article, Author, now};
use super::client::Client;

impl Author {
    pub fn removal(&self, manifest: &Article) -> Article {
        self.sign(&manifest.group, now(), &[("Control", "rmgroup")], "")
    }
}

impl Client {
    pub fn knows_as_removed(&mut self, manifest: &Article) -> bool {
        self.command(&format!("GROUP {}", manifest.group)).status.contains("removed by its owner")
    }
}
