//! Posts with a file (UN-RFC 0027).

use data_encoding::BASE32_NOPAD;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::articles::{Article, Author, Manifest, now};
use super::client::Client;
use super::node::Node;

/// A file of one line, so that it can be sent as a command is.
pub struct File {
    pub id: String,
    line: String,
}

impl File {
    pub fn new(line: &str) -> Self {
        let digest = Sha256::digest(format!("UNSEENET-BLOB-1\0{line}\r\n"));
        Self { id: format!("blob1:{}", BASE32_NOPAD.encode(&digest).to_lowercase()), line: line.to_owned() }
    }

    pub fn content(&self) -> Vec<u8> {
        format!("{}\r\n", self.line).into_bytes()
    }
}

impl Manifest<'_> {
    pub fn with_files(self) -> Self {
        self.set("attachments", json!({ "max_size": 65536 }))
    }
}

impl Author {
    pub fn post_with_file(&self, manifest: &Article, file: &File) -> Article {
        let (id, size) = (&file.id, file.content().len());
        let (blobs, attachment) = (format!("{id}={size}"), format!("{id}; type=text/plain; size={size}"));
        let headers =
            [("From", "tester"), ("Subject", "A file"), ("Blobs", &blobs), ("Attachment-1", &attachment)];
        self.sign(&manifest.group, now(), &headers, "See the file.")
    }
}

impl Client {
    pub fn has_file(&mut self, file: &File) -> bool {
        self.command(&format!("BLOB {}", file.id)).data() == file.content()
    }
}

impl Node {
    pub fn carry_files(&mut self) -> &mut Self {
        self.set("blobs.enabled", true)
    }

    #[track_caller]
    pub fn post_with_file(&self, article: &Article, file: &File) {
        let mut client = self.client();
        client.command(&format!("BLOBPOST {} {}", file.id, file.content().len())).expect(345);
        client.command(&file.line).expect(245);
        client.post(article).expect(240);
    }
}
