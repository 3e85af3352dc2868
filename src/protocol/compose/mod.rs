//! Signed articles for tests, demonstrations and load.
//!
//! A draft starts out valid and is not checked again, so it can also be made into an article that
//! ought to be refused. The same draft always signs to the same bytes.

mod body;
#[cfg(feature = "vdf")]
mod ripening;
mod stamp;

use std::fmt::Display;

use bytes::Bytes;
use serde_json::Value;

use self::body::Body;
#[cfg(feature = "vdf")]
pub use self::ripening::Ripening;
use super::canonical::{Canonical, write_body};
use super::encoding::is_space;
use super::headers::name_order;
use super::time::format_date;
use super::{BlobId, GroupId, SecretKey, Timestamp};

/// An article that has yet to be signed and stamped.
#[derive(Clone, Debug)]
#[must_use]
pub struct Draft {
    author: SecretKey,
    group: GroupId,
    headers: Vec<(String, String)>,
    body: Body,
}

impl Draft {
    /// The first manifest of `owner`'s group of this name.
    ///
    /// A standard key-bound name gets fitting content and the longest lifetime. Any other makes an open
    /// group that allows attachments, and a malformed name a malformed article. `ripe` gets a short
    /// chain, whose proof is real only with the `vdf` feature.
    pub fn manifest(owner: &SecretKey, name: &str, date: Timestamp) -> Self {
        let group = GroupId::with_any_name(name, &owner.public());
        Self::control("manifest", owner, &group, date, Body::manifest(&owner.public(), name, date))
    }

    /// Drafts an unencrypted post.
    pub fn post(author: &SecretKey, group: &GroupId, date: Timestamp, body: &str) -> Self {
        Self::new(author, group, date, Body::Text(body.to_owned()))
            .header("From", "instep")
            .header("Subject", "Test")
    }

    /// A message to an inbox. `payload` stands in for the sealed box: it is not encrypted here.
    pub fn sealed_message(author: &SecretKey, inbox: &GroupId, date: Timestamp, payload: &[u8]) -> Self {
        Self::new(author, inbox, date, Body::base64(payload)).header("Encrypted", "sealedbox")
    }

    /// Drafts an `rmgroup`, which removes the group.
    pub fn removal(owner: &SecretKey, group: &GroupId, date: Timestamp) -> Self {
        Self::control("rmgroup", owner, group, date, Body::Text(String::new()))
    }

    fn control(verb: &str, owner: &SecretKey, group: &GroupId, date: Timestamp, body: Body) -> Self {
        Self::new(owner, group, date, body).header("Control", verb)
    }

    fn new(author: &SecretKey, group: &GroupId, date: Timestamp, body: Body) -> Self {
        Self { author: author.clone(), group: group.clone(), headers: Vec::new(), body }
            .header("Unseenet-Version", 1)
            .header("Newsgroups", group)
            .header("Date", format_date(date))
            .header("Author-Key", author.public())
    }

    /// The group that the article is for.
    pub fn group(&self) -> &GroupId {
        &self.group
    }

    /// Sets a manifest's serial.
    pub fn serial(self, serial: u64) -> Self {
        self.field("serial", serial.into())
    }

    /// Sets a field of a manifest. Other drafts have no fields and stay as they are.
    pub fn field(mut self, name: &str, value: Value) -> Self {
        if let Body::Manifest(fields) = &mut self.body {
            fields[name] = value;
        }
        self
    }

    /// Sets a header, in place of any with the same name.
    pub fn header(mut self, name: &str, value: impl Display) -> Self {
        self.headers.retain(|(present, _)| !present.eq_ignore_ascii_case(name));
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Names one more blob (UN-RFC 0027 §4). Its content travels separately.
    pub fn attach(self, content: &[u8]) -> Self {
        let (id, size) = (BlobId::of(content), content.len());
        let mut entries: Vec<_> = self.value_of("Blobs").unwrap_or_default().split_whitespace().collect();
        let entry = format!("{id}={size}");
        entries.push(&entry);
        let (blobs, number) = (entries.join(" "), entries.len());

        let draft = self.header("Blobs", blobs);
        // An encrypted article describes its files inside the ciphertext.
        if draft.value_of("Encrypted").is_some() {
            return draft;
        }
        draft.header(
            &format!("Attachment-{number}"),
            format!("{id}; type=application/octet-stream; size={size}"),
        )
    }

    /// Signs and stamps the article. Each bit of postage doubles the time this takes.
    pub fn sign(&self, postage_bits: u32) -> Bytes {
        let body = self.body.to_bytes();
        let canonical = self.canonical(&body);
        let signature = self.author.sign(canonical.signed_message());
        let seals = [
            ("Signature".to_owned(), signature.to_string()),
            ("Proof-Of-Work".to_owned(), stamp::mint(&canonical.digest(), postage_bits)),
            ("Message-ID".to_owned(), canonical.message_id(&signature).to_string()),
        ];

        let mut raw = Vec::new();
        let missing_seals = seals.iter().filter(|(name, _)| self.value_of(name).is_none());
        for (name, value) in self.headers.iter().chain(missing_seals) {
            raw.extend_from_slice(format!("{name}: {value}\r\n").as_bytes());
        }
        raw.extend_from_slice(b"\r\n");
        write_body(&body, &mut raw);
        raw.into()
    }

    fn canonical(&self, body: &[u8]) -> Canonical {
        let mut fields: Vec<_> = self
            .headers
            .iter()
            .map(|(name, value)| (name.as_bytes(), value.trim_matches(is_space).as_bytes()))
            .collect();
        fields.sort_unstable_by(|a, b| name_order(a.0, b.0));
        Canonical::new(fields.into_iter(), body)
    }

    fn value_of(&self, header: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(header))
            .map(|(_, value)| value.as_str())
    }
}
