//! Signed articles that the real server accepts.

use std::ops::Range;
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::signing::Signer;
use super::tools;

/// What a [`Node`](super::Node) charges by default.
const POSTAGE_BITS: u32 = 12;

/// Level 0 at a node that [requires ripening](super::Node::require_ripening).
const RIPENING_ITERATIONS: &str = "128";

const PROVER: &str = "
import json, sys
from unseenet.core import crypto, ripening
for key in sys.argv[2:]:
    segment = ripening.prove_segment(crypto.key_from_text(key), ripening.GENERATOR, int(sys.argv[1]))
    print(json.dumps(segment.to_dict()))
";

#[derive(Clone)]
pub struct Article {
    pub id: String,
    pub group: String,
    pub bytes: Vec<u8>,
}

impl Article {
    pub fn text(&self) -> String {
        String::from_utf8(self.bytes.clone()).expect("an article is UTF-8")
    }
}

/// Makes an article for each number, on all cores.
pub fn in_parallel(numbers: Range<u32>, make: impl Fn(u32) -> Article + Send + Sync) -> Vec<Article> {
    numbers.into_par_iter().map(make).collect()
}

/// A first `profile@` manifest for each numbered author.
pub fn profiles(authors: Range<u32>) -> Vec<Article> {
    in_parallel(authors, |n| Author::new(n).profile().sign())
}

pub struct Author {
    signer: Signer,
    postage_bits: u32,
    /// The one segment of a ripened key's chain.
    segment: Option<Value>,
}

impl Author {
    /// The same number always gives the same key.
    pub fn new(number: u32) -> Self {
        let mut seed = [0; 32];
        seed[..4].copy_from_slice(&number.to_be_bytes());
        Self { signer: Signer::from_seed(&seed), postage_bits: POSTAGE_BITS, segment: None }
    }

    /// Authors with real proofs, from the server's own prover. Their articles need their `ripe@` first.
    pub fn ripened(numbers: Range<u32>) -> Vec<Self> {
        let authors: Vec<_> = numbers.map(Self::new).collect();
        let keys: Vec<_> = authors.iter().map(Self::key).collect();
        let args: Vec<_> = [RIPENING_ITERATIONS].into_iter().chain(keys.iter().map(String::as_str)).collect();
        let proofs = tools::python(PROVER, &args);
        let segments = proofs.lines().map(|line| serde_json::from_str(line).expect("a segment in JSON"));
        authors.into_iter().zip(segments).map(|(author, segment)| Self { segment, ..author }).collect()
    }

    pub fn paying(self, postage_bits: u32) -> Self {
        Self { postage_bits, ..self }
    }

    pub fn key(&self) -> String {
        self.signer.key()
    }

    /// An ordinary group that anyone may post in.
    pub fn group(&self, name: &str) -> Manifest<'_> {
        let fields = json!({ "v": 1, "name": name, "type": "open", "owner": self.key(), "serial": 1 });
        Manifest { author: self, group: format!("{name}@{}", self.signer.fingerprint()), date: now(), fields }
    }

    /// An ordinary group whose posts are passed on without the privacy delay.
    pub fn chat_group(&self, name: &str) -> Manifest<'_> {
        self.group(name).set("low_latency", true)
    }

    /// A key-bound group with a year to live.
    pub fn key_bound(&self, name: &str, group_type: &str) -> Manifest<'_> {
        let expires = (now() + TimeDelta::days(365)).to_rfc3339_opts(SecondsFormat::Secs, true);
        self.group(name).set("type", group_type).set("expires", expires)
    }

    pub fn profile(&self) -> Manifest<'_> {
        self.key_bound("profile", "channel")
    }

    pub fn inbox(&self) -> Manifest<'_> {
        self.key_bound("inbox", "inbox")
    }

    pub fn ripe_manifest(&self) -> Article {
        let segment = self.segment.as_ref().expect("a ripened author");
        self.key_bound("ripe", "channel")
            .set("ripening", json!({ "alg": "vdf-cg1", "segments": [segment] }))
            .sign()
    }

    pub fn post(&self, manifest: &Article, text: &str) -> Article {
        self.sign(&manifest.group, now(), &[("From", "tester"), ("Subject", "A test")], text)
    }

    /// A different post for each number.
    pub fn posts(&self, manifest: &Article, numbers: Range<u32>) -> Vec<Article> {
        in_parallel(numbers, |n| self.post(manifest, &format!("Post {n}")))
    }

    /// A message to an inbox. No server can tell that the ciphertext is not real.
    pub fn sealed_message(&self, inbox: &Article) -> Article {
        self.sign(&inbox.group, now(), &[("Encrypted", "sealedbox")], "c2VhbGVk")
    }

    pub(super) fn sign(
        &self,
        group: &str,
        date: DateTime<Utc>,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Article {
        let (id, mut text) = self.signer.sign(group, date, headers, body, self.postage_bits);
        if let Some(segment) = &self.segment {
            // This header lies outside the signature.
            let (t, y) = (&segment["t"], segment["y"].as_str().expect("a form in base64"));
            text.insert_str(0, &format!("Key-Ripening: vdf-cg1; t={t}; y={y}\r\n"));
        }
        Article { id, group: group.to_owned(), bytes: text.into_bytes() }
    }
}

/// A manifest yet to be signed.
pub struct Manifest<'a> {
    author: &'a Author,
    group: String,
    date: DateTime<Utc>,
    fields: Value,
}

impl Manifest<'_> {
    pub fn set(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.fields[field] = value.into();
        self
    }

    pub fn serial(self, serial: u64) -> Self {
        self.set("serial", serial)
    }

    /// Dates it this many days back.
    pub fn aged(self, days: i64) -> Self {
        Self { date: now() - TimeDelta::days(days), ..self }
    }

    pub fn sign(&self) -> Article {
        // serde_json sorts keys and adds no white space, which is the canonical form.
        self.author.sign(&self.group, self.date, &[("Control", "manifest")], &self.fields.to_string())
    }
}

pub(super) fn now() -> DateTime<Utc> {
    SystemTime::now().into()
}
