//! Posts with a file (UN-RFC 0027).

use std::ops::Range;

use data_encoding::BASE32_NOPAD;
use rayon::prelude::*;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::articles::{Article, Author, Manifest, now};
use super::client::Client;
use super::node::Node;
use super::wire::Request;

/// A file of one line.
pub struct File {
    pub id: String,
    line: String,
}

impl File {
    pub fn new(line: &str) -> Self {
        let digest = Sha256::digest(format!("UNSEENET-BLOB-1\0{line}\r\n"));
        Self { id: format!("blob1:{}", BASE32_NOPAD.encode(&digest).to_lowercase()), line: line.to_owned() }
    }

    /// A file of this many bytes, which differs for each number.
    pub fn sized(number: u32, size: usize) -> Self {
        Self::new(&format!("{number:08}{}", "x".repeat(size - 10)))
    }

    pub fn content(&self) -> Vec<u8> {
        format!("{}\r\n", self.line).into_bytes()
    }
}

impl Manifest<'_> {
    pub fn with_files(self) -> Self {
        self.set("attachments", json!({ "max_size": 1 << 20 }))
    }
}

impl Author {
    pub fn post_with_file(&self, manifest: &Article, file: &File) -> Article {
        self.post_with_files(manifest, &[file])
    }

    pub fn post_with_files(&self, manifest: &Article, files: &[&File]) -> Article {
        let sized = || files.iter().map(|file| (&file.id, file.content().len()));
        let blobs = sized().map(|(id, size)| format!("{id}={size}")).collect::<Vec<_>>().join(" ");
        let attachment = |((id, size), number)| {
            (format!("Attachment-{number}"), format!("{id}; type=text/plain; size={size}"))
        };
        let attachments: Vec<_> = sized().zip(1..).map(attachment).collect();
        let mut headers = vec![("From", "tester"), ("Subject", "A file"), ("Blobs", &blobs)];
        headers.extend(attachments.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        self.sign(&manifest.group, now(), &headers, "See the file.")
    }
}

impl Client {
    #[track_caller]
    pub fn stage_file(&mut self, id: &str, content: &[u8]) {
        self.command(&format!("BLOBPOST {id} {}", content.len())).expect(345);
        self.send_raw(content).expect(245);
    }

    pub fn has_file(&mut self, file: &File) -> bool {
        self.command(&format!("BLOB {}", file.id)).data() == file.content()
    }
}

impl Node {
    pub fn carry_files(&mut self) -> &mut Self {
        self.set("blobs.enabled", true)
    }

    /// Posts one article for each number, with a file of this size, in a group that it has.
    pub fn post_files(&self, group: &Article, numbers: Range<u32>, size: usize) -> Vec<(Article, File)> {
        // A file of 1 MiB costs 4 bits more, and each author has a daily quota.
        let extra_bits = size.div_ceil(65536).next_power_of_two().ilog2();
        let post = |number| {
            let (author, file) =
                (Author::new(100 + number / 20).paying(12 + extra_bits), File::sized(number, size));
            (author.post_with_file(group, &file), file)
        };
        let posts: Vec<_> = numbers.into_par_iter().map(post).collect();
        posts.iter().for_each(|(article, file)| self.post_with_file(article, file));
        posts
    }

    /// How many of these files it holds.
    pub fn count_files(&self, posts: &[(Article, File)]) -> usize {
        let probes: Vec<_> =
            posts.iter().map(|(_, file)| Request::line(format!("BLOBPOST {} 0", file.id))).collect();
        self.client().pipeline(&probes).iter().filter(|reply| reply.code() == 245).count()
    }

    #[track_caller]
    pub fn post_with_file(&self, article: &Article, file: &File) {
        let mut client = self.client();
        client.stage_file(&file.id, &file.content());
        client.post(article).expect(240);
    }
}
