//! A parsed article (UN-RFC 0002).

use std::cmp::Reverse;
use std::fmt;
use std::sync::OnceLock;

use bytes::Bytes;

use super::canonical::Canonical;
use super::encoding::words;
use super::headers::{Layout, READER_HEADERS};
use super::keys::Signature;
use super::refusal::require;
use super::ripening::{Point, RIPE};
use super::{
    Blob, DAY, GroupId, Manifest, MessageId, PublicKey, Refusal, Timestamp, Wildmat, blob, postage, time,
};

/// The most bytes that any article may have, with CRLF line ends and before dot-stuffing.
pub const MAX_ARTICLE: usize = 65536;

/// What an article does, going by its `Control` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Creates or updates a group (UN-RFC 0004 §3).
    Manifest,
    /// An `rmgroup`: removes a group for good (UN-RFC 0013).
    Removal,
    /// Hands out the keys of a closed group: `key-update` or `key-grant` (UN-RFC 0004 §6).
    KeyUpdate,
    /// A post, or a control article that only a server needs to understand.
    Other,
}

impl Kind {
    fn of_control(control: &str) -> Self {
        match (control, words(control).next()) {
            ("manifest", _) => Self::Manifest,
            ("rmgroup", _) => Self::Removal,
            (_, Some("key-update" | "key-grant")) => Self::KeyUpdate,
            _ => Self::Other,
        }
    }
}

/// A well-formed article, with the bytes that it arrived in.
#[derive(Clone)]
pub struct Article {
    raw: Bytes,
    layout: Layout,
    id: MessageId,
    group: GroupId,
    /// The further groups of a crosspost.
    other_groups: Box<[GroupId]>,
    author: Option<PublicKey>,
    date: Option<Timestamp>,
    kind: Kind,
    manifest: Option<Box<Manifest>>,
    stamp: OnceLock<Option<u32>>,
}

impl Article {
    /// Checks size, syntax and Group ID, and a manifest's JSON and numeric fields.
    ///
    /// The signature is left to [`verify`](Self::verify), as a trusted source does not need it.
    pub fn parse(raw: Bytes) -> Result<Self, Refusal> {
        require(raw.len() <= MAX_ARTICLE, Refusal::Size)?;
        let text = str::from_utf8(&raw).map_err(|_| Refusal::Syntax)?;
        let layout = Layout::parse(text).ok_or(Refusal::Syntax)?;
        let header = |name: &str| layout.header(&raw, name);
        let needed = |name: &str| header(name).ok_or(Refusal::Syntax);

        require(has_needed_headers(header), Refusal::Syntax)?;
        let group = GroupId::parse(needed("Newsgroups")?).ok_or(Refusal::Syntax)?;
        let id = needed("Message-ID")?.parse().map_err(|_| Refusal::Signature)?;
        let author = Some(needed("Author-Key")?.parse().map_err(|_| Refusal::Signature)?);
        let date = time::parse_date(needed("Date")?);
        let kind = header("Control").map_or(Kind::Other, Kind::of_control);
        let manifest = match kind {
            Kind::Manifest => Some(Box::new(Manifest::parse(&text[layout.body_start()..])?)),
            _ => None,
        };
        let other_groups = Box::default();
        Ok(Self {
            raw,
            layout,
            id,
            group,
            other_groups,
            author,
            date,
            kind,
            manifest,
            stamp: OnceLock::new(),
        })
    }

    /// Builds a plain article. It always counts as a post, since only servers interpret its control messages.
    pub(super) fn unsigned(
        raw: Bytes,
        layout: Layout,
        id: MessageId,
        groups: Vec<GroupId>,
        date: Option<Timestamp>,
    ) -> Self {
        let (author, kind, mut groups) = (None, Kind::Other, groups.into_iter());
        let group = groups.next().unwrap_or_else(|| GroupId::newsgroup(b""));
        Self {
            raw,
            layout,
            id,
            group,
            other_groups: groups.collect(),
            author,
            date,
            kind,
            manifest: None,
            stamp: OnceLock::new(),
        }
    }

    /// Checks the signature, and that the Message-ID follows from the signed content.
    pub fn verify(&self) -> Result<(), Refusal> {
        let signature = self.header("Signature").and_then(Signature::parse).ok_or(Refusal::Signature)?;
        let canonical = self.canonical();
        require(canonical.message_id(&signature) == self.id, Refusal::Signature)?;
        require(
            self.author.is_some_and(|key| key.has_signed(canonical.signed_message(), &signature)),
            Refusal::Signature,
        )
    }

    /// The bytes as received. Relay these; never rebuild an article (UN-RFC 0005 §3).
    pub fn raw(&self) -> &Bytes {
        &self.raw
    }

    /// The `Message-ID`.
    pub fn id(&self) -> &MessageId {
        &self.id
    }

    /// The first group in `Newsgroups`.
    pub fn group(&self) -> &GroupId {
        &self.group
    }

    /// All the groups in `Newsgroups`.
    pub fn groups(&self) -> impl Iterator<Item = &str> + Clone {
        std::iter::once(&self.group).chain(&self.other_groups).map(GroupId::as_str)
    }

    /// Whether the pattern covers its groups.
    pub fn is_in(&self, pattern: &Wildmat) -> bool {
        pattern.covers(self.groups())
    }

    /// The `Author-Key`, which a plain article lacks.
    pub fn author(&self) -> Option<&PublicKey> {
        self.author.as_ref()
    }

    /// Whether the Group ID has the author's fingerprint.
    pub(super) fn is_by_group_owner(&self) -> bool {
        self.author().is_some_and(|author| self.group.is_owned_by(author))
    }

    /// The `Date`, if we can read it. A server may read more spellings than we do.
    pub fn date(&self) -> Option<Timestamp> {
        self.date
    }

    /// A header's trimmed value. The name may be in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.layout.header(&self.raw, name)
    }

    /// The bits that the stamp is worth: as many as it claims, or none if the work falls short.
    pub fn postage(&self) -> u32 {
        self.stamp().unwrap_or(0)
    }

    /// What the article does.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The group's settings, if the article is a manifest.
    pub fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_deref()
    }

    /// The blobs that the article names; none if its `Blobs` header is malformed.
    pub fn blobs(&self) -> Vec<Blob> {
        self.author.and_then(|_| self.header("Blobs")).and_then(blob::parse_list).unwrap_or_default()
    }

    /// The articles that this one cancels, or replaces as an edit.
    pub fn withdraws(&self) -> impl Iterator<Item = MessageId> {
        let cancelled = self.header("Control").and_then(|control| control.strip_prefix("cancel "));
        ids_in(cancelled.or(self.header("Supersedes")))
    }

    /// The articles that this one answers.
    pub fn references(&self) -> impl Iterator<Item = MessageId> {
        ids_in(self.header("References"))
    }

    /// The author's `ripe@` group, if a server needs its manifest to price this article.
    pub fn ripe_group(&self) -> Option<GroupId> {
        self.ripening_header()
            .filter(|_| !self.is_ripe_manifest())
            .and_then(|_| GroupId::of(RIPE, self.author()?))
    }

    /// Whether `ripe` is the author's `ripe@` manifest and has the point that `Key-Ripening` names.
    pub fn is_ripened_by(&self, ripe: &Article) -> bool {
        let chain = ripe.manifest().and_then(|manifest| manifest.chain.as_ref());
        let (Some(chain), Ok(Some(point))) = (chain, self.claimed_point()) else { return false };
        ripe.author == self.author && ripe.is_ripe_manifest() && chain.contains(&point)
    }

    /// Whether this manifest replaces `held`, one of the same group: by a higher serial or, on a tie,
    /// by the lower Message-ID (UN-RFC 0004 §3.2).
    pub fn supersedes(&self, held: &Article) -> bool {
        let (Some(ours), Some(theirs)) = (self.manifest(), held.manifest()) else { return false };
        (ours.serial, Reverse(&self.id)) > (theirs.serial, Reverse(&held.id))
    }

    /// In a closed group, the epoch whose keys the article hands out or is encrypted with (UN-RFC 0004 §6).
    pub fn epoch(&self) -> Option<u64> {
        match self.kind {
            Kind::KeyUpdate => words(self.header("Control")?).nth(1)?.parse().ok(),
            _ => self.author.and(self.header("Encrypted")?.rsplit_once("epoch=")?.1.parse().ok()),
        }
    }

    /// Whether this is a manifest that replaces an earlier one.
    pub fn is_later_manifest(&self) -> bool {
        self.manifest().is_some_and(|manifest| manifest.serial > 1)
    }

    /// A key for a stable sort that puts each article after those it depends on (UN-RFC 0017 §3).
    ///
    /// A closed group's articles go by epoch, since a key update can close the epoch before it.
    pub fn delivery_rank(&self) -> impl Ord + use<> {
        match self.kind {
            Kind::Manifest => (0, 0, !self.is_ripe_manifest()),
            Kind::KeyUpdate | Kind::Other => (1, self.epoch().unwrap_or(u64::MAX), self.kind == Kind::Other),
            Kind::Removal => (2, 0, false),
        }
    }

    /// Whether this is a manifest dated before the retention period: the node's, or its own if shorter.
    pub fn is_aged(&self, node_retention_days: u32, now: Timestamp) -> bool {
        self.manifest().is_some_and(|manifest| {
            let days =
                manifest.retention_days.unwrap_or(Manifest::DEFAULT_RETENTION_DAYS).min(node_retention_days);
            self.date < Some(now.saturating_sub(Timestamp::from(days) * DAY))
        })
    }

    /// Requires a valid stamp, even if `bits` is zero.
    pub(super) fn require_postage(&self, bits: u32) -> Result<(), Refusal> {
        require(self.stamp().is_some_and(|paid| paid >= bits), Refusal::Postage)
    }

    /// The point that `Key-Ripening` claims, not yet verified.
    pub(super) fn claimed_point(&self) -> Result<Option<Point>, Refusal> {
        self.ripening_header().map(|header| Point::parse(header).ok_or(Refusal::Syntax)).transpose()
    }

    pub(super) fn is_ripe_manifest(&self) -> bool {
        self.kind == Kind::Manifest && self.group.name() == RIPE && self.is_by_group_owner()
    }

    /// The raw values of all headers with this name.
    pub(super) fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.layout.values(&self.raw, name)
    }

    /// Whether `From` and `Subject` are there or left out as its kind demands (UN-RFC 0002 §2.2).
    pub(super) fn has_fitting_envelope(&self) -> bool {
        let has = |name: &str| self.header(name).is_some();
        if has("Encrypted") {
            !has("From") && !has("Subject")
        } else {
            self.header("Control").is_some_and(|verb| !verb.is_empty()) || (has("From") && has("Subject"))
        }
    }

    pub(super) fn header_names(&self) -> impl Iterator<Item = &[u8]> {
        self.layout.fields(&self.raw).map(|(name, _)| name)
    }

    pub(super) fn body(&self) -> &[u8] {
        &self.raw[self.layout.body_start()..]
    }

    fn ripening_header(&self) -> Option<&str> {
        self.header("Key-Ripening").filter(|value| !value.is_empty())
    }

    fn stamp(&self) -> Option<u32> {
        *self
            .stamp
            .get_or_init(|| postage::stamp_value(self.header("Proof-Of-Work")?, &self.canonical().digest()))
    }

    fn canonical(&self) -> Canonical {
        Canonical::new(self.layout.fields(&self.raw), self.body())
    }
}

/// Whether the headers that every kind needs are there, and those that none may have are not (UN-RFC 0002 §2).
fn has_needed_headers<'a>(header: impl Fn(&str) -> Option<&'a str>) -> bool {
    let has = |name: &str| header(name).is_some();
    header("Unseenet-Version") == Some("1")
        && has("Signature")
        && has("Proof-Of-Work")
        && !READER_HEADERS.into_iter().any(has)
}

impl fmt::Debug for Article {
    // The content stays out of logs.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Article")
            .field("id", &self.id)
            .field("group", &self.group)
            .field("kind", &self.kind)
            .field("bytes", &self.raw.len())
            .finish_non_exhaustive()
    }
}

fn ids_in(header: Option<&str>) -> impl Iterator<Item = MessageId> {
    words(header.unwrap_or_default()).filter_map(|id| MessageId::parse(id.as_bytes()))
}
