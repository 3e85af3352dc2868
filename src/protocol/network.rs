//! The two kinds of network, and every rule for articles in which they differ.

use std::fmt;

use bytes::Bytes;

use super::refusal::require;
use super::{
    Article, GroupId, KeyBound, Kind, MINUTE, MessageId, Policy, Refusal, Timestamp, Wildmat, plain,
    strip_reader_headers,
};

/// The kind of network that home belongs to, and with it all its peers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    /// Signed articles, in groups that each have a manifest.
    #[default]
    Unseenet,
    /// Netnews as in RFC 5536 and 5537, which INN serves.
    Plain,
}

impl Network {
    /// Reads the article that a trusted source gave under this Message-ID.
    pub fn parse(self, id: &MessageId, raw: Bytes) -> Result<Article, Refusal> {
        match self {
            Self::Unseenet => Article::parse(raw),
            Self::Plain => Ok(plain::parse(id, raw)),
        }
    }

    /// Reads an article from a peer, and refuses it if a server with this policy is sure to.
    pub fn check(
        self,
        id: &MessageId,
        raw: Bytes,
        policy: &Policy,
        key_bound: &KeyBound,
        now: Timestamp,
    ) -> Result<Article, Refusal> {
        match self {
            Self::Unseenet => super::check(strip_reader_headers(raw), policy, key_bound, now),
            Self::Plain => plain::check(id, raw, policy.max_size),
        }
    }

    /// The groups that a `Newsgroups` header names; none if it is malformed.
    pub fn groups(self, header: &str) -> Vec<GroupId> {
        match self {
            Self::Unseenet => GroupId::parse(header).into_iter().collect(),
            Self::Plain => plain::newsgroups(header.as_bytes()),
        }
    }

    /// Whether groups have manifests, and so whether there is any state beside the posts.
    pub fn has_manifests(self) -> bool {
        self == Self::Unseenet
    }

    /// The group whose manifest a server needs before it can take the article.
    pub fn prerequisite(self, article: &Article) -> Option<&GroupId> {
        let is_post = matches!(article.kind(), Kind::KeyUpdate | Kind::Other);
        (self.has_manifests() && is_post).then(|| article.group())
    }

    /// Whether an article may leave the node. None if that depends on a `manifest` that is missing.
    pub fn may_leave(self, article: &Article, manifest: Option<&Article>) -> Option<bool> {
        match self {
            Self::Unseenet => Some(!manifest?.manifest()?.local),
            Self::Plain => Some(!plain::is_local(article)),
        }
    }

    /// Whether a feed with this pattern gets the article. `is_carried` is asked about [`Self::unfiled_groups`].
    pub fn is_subscribed(
        self,
        article: &Article,
        pattern: &Wildmat,
        is_carried: &dyn Fn(&str) -> bool,
    ) -> bool {
        match self {
            Self::Unseenet => article.is_in(pattern),
            Self::Plain => plain::is_subscribed(article, pattern, is_carried),
        }
    }

    /// The groups of a crosspost or control message that home's `Xref` omits, and that home may not carry.
    pub fn unfiled_groups(self, article: &Article) -> impl Iterator<Item = &str> {
        (self == Self::Plain).then(|| plain::unfiled_groups(article)).into_iter().flatten()
    }

    /// The pseudo-groups in which plain servers file control messages.
    pub fn control_groups(self) -> Option<Wildmat> {
        "control,control.*".parse().ok().filter(|_| self == Self::Plain)
    }

    /// Whether an article is worth offering to a peer that states this policy.
    pub fn would_take(
        self,
        policy: &Policy,
        article: &Article,
        manifest: Option<&Article>,
        key_bound: &KeyBound,
    ) -> Result<(), Refusal> {
        match self {
            Self::Unseenet => policy.would_take(article, manifest, key_bound),
            Self::Plain => require(!plain::is_local(article), Refusal::Local),
        }
    }

    /// Whether the article shows that it has been at the server with this path identity.
    pub fn has_been_at(self, article: &Article, identity: &str) -> bool {
        self == Self::Plain && plain::path_names(article, identity)
    }

    /// The longest random delay of a post, per peer, which hides where it entered the network (UN-RFC 0005 §5.5). Plain
    /// NNTP has none, since `Path` reveals that anyway.
    pub fn privacy_delay(self) -> Timestamp {
        match self {
            Self::Unseenet => MINUTE,
            Self::Plain => 0,
        }
    }

    /// Whether servers grant rights by the caller's address. The engine then needs no login to be a peer, and must not
    /// let strangers use its own rights at home.
    pub fn trusts_addresses(self) -> bool {
        self == Self::Plain
    }

    /// Whether a server remembers the articles that it rejects, and then answers as if it had them.
    pub fn remembers_rejections(self) -> bool {
        self == Self::Plain
    }

    /// Whether `TAKETHIS` can be answered with "later". A plain server can only disconnect (RFC 4644 §2.5).
    pub fn defers_transfers(self) -> bool {
        self == Self::Unseenet
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unseenet => "Unseenet",
            Self::Plain => "plain NNTP",
        })
    }
}
