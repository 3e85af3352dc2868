//! What a node takes (UN-RFC 0011 §4).

use serde::{Deserialize, Deserializer, Serialize};

use super::postage::Tariff;
use super::refusal::require;
use super::{Article, GroupId, KeyBound, Kind, MAX_ARTICLE, MinRipe, Refusal, Wildmat};

const ACCEPT: &str = "accept";
/// The limits on a stated `excludes`: about 1,500 whole Group IDs, or 2,048 short prefixes.
const EXCLUDES_BYTES: usize = 64 << 10;
const EXCLUDES_COST: usize = 2048;

/// A node's conditions. The default is that of a node with an empty configuration.
///
/// It serializes as the `policy` object of node information; a field left out there refuses nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default = "Policy::permissive")]
pub struct Policy {
    /// The postage in bits, before the surcharge for the author's level of ripening.
    pub min_pow: u32,
    /// The ripening that authors need.
    pub min_ripe: MinRipe,
    /// The most bytes in an article.
    pub max_size: usize,
    /// How long posts are kept.
    pub retention_days: u32,
    /// Whether `profile@` groups are carried.
    #[serde(with = "accept_or_refuse")]
    pub profiles: bool,
    /// Whether `avatar@` groups are carried.
    #[serde(with = "accept_or_refuse")]
    pub avatars: bool,
    /// Whether `site@` groups, and others shown as pages, are carried.
    #[serde(with = "accept_or_refuse")]
    pub sites: bool,
    /// The groups that are left out.
    #[serde(deserialize_with = "lossy_wildmat")]
    pub excludes: Wildmat,
    /// Which new groups are taken: `accept` (all), `trusted` or `manual`.
    pub new_groups: String,
    /// Whether only key-bound manifests, and removals, are carried. Our own extension.
    pub state_only: bool,
    /// Halves the iterations of each ripening level this many times. For tests: a real level takes minutes.
    #[serde(skip)]
    pub ripe_shift: u8,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            min_pow: 18,
            min_ripe: MinRipe::Level(0),
            retention_days: 90,
            avatars: false,
            sites: false,
            ..Self::permissive()
        }
    }
}

impl Policy {
    /// The policy of a peer that states none: it refuses nothing.
    pub fn permissive() -> Self {
        Self {
            min_pow: 0,
            min_ripe: MinRipe::Waived,
            max_size: MAX_ARTICLE,
            retention_days: u32::MAX,
            profiles: true,
            avatars: true,
            sites: true,
            excludes: Wildmat::nothing(),
            new_groups: ACCEPT.to_owned(),
            state_only: false,
            ripe_shift: 0,
        }
    }

    /// Whether the node carries a group, as far as its ID can tell.
    pub fn carries(&self, group: &GroupId, key_bound: &KeyBound) -> Result<(), Refusal> {
        require(!self.excludes.matches(group.as_str()), Refusal::Excluded)?;
        require(!self.state_only || key_bound.contains(group), Refusal::NotCarried)?;
        match group.name() {
            "profile" => require(self.profiles, Refusal::Profile),
            "avatar" => require(self.avatars, Refusal::Avatar),
            "site" => require(self.sites, Refusal::Site),
            _ => Ok(()),
        }
    }

    /// The patterns of the key-bound names that the node refuses.
    pub fn refused_names(&self) -> impl Iterator<Item = &'static str> {
        let names = [(self.profiles, "profile@*"), (self.avatars, "avatar@*"), (self.sites, "site@*")];
        names.into_iter().filter(|(is_carried, _)| !is_carried).map(|(_, pattern)| pattern)
    }

    /// Whether an article is worth offering to a peer with this policy (UN-RFC 0006 §3, 0025 §5).
    ///
    /// The article's claimed ripening level is trusted. No peer takes a local group.
    pub fn would_take(
        &self,
        article: &Article,
        group_manifest: Option<&Article>,
        key_bound: &KeyBound,
    ) -> Result<(), Refusal> {
        let group = group_manifest.and_then(Article::manifest);
        require(!article.manifest().into_iter().chain(group).any(|manifest| manifest.local), Refusal::Local)?;
        if *self == Self::permissive() {
            return Ok(());
        }
        self.check_size_and_group(article, key_bound)?;
        let tariff = Tariff::new(article, self, group);
        if article.kind() == Kind::Removal {
            return tariff.require_least_postage();
        }
        require(
            self.sites || !article.manifest().or(group).is_some_and(|group| group.is_site),
            Refusal::Site,
        )?;
        tariff.require_level_and_postage(
            article.claimed_point()?.and_then(|point| point.level(self.ripe_shift)),
        )
    }

    /// Checks size, group and kind, which need only the article.
    pub(super) fn check_size_and_group(
        &self,
        article: &Article,
        key_bound: &KeyBound,
    ) -> Result<(), Refusal> {
        let manifest_limit = article.manifest().and_then(|_| key_bound.limit(article.group()));
        require(
            article.raw().len() <= manifest_limit.unwrap_or(MAX_ARTICLE).min(self.max_size),
            Refusal::Size,
        )?;
        match self.carries(article.group(), key_bound) {
            // A node without sites, or without ordinary groups, still passes their removals on.
            Err(Refusal::Site | Refusal::NotCarried) if article.kind() == Kind::Removal => {}
            verdict => verdict?,
        }
        require(
            !self.state_only || matches!(article.kind(), Kind::Manifest | Kind::Removal),
            Refusal::NotCarried,
        )?;
        require(self.sites || !article.manifest().is_some_and(|manifest| manifest.is_site), Refusal::Site)
    }

    /// Whether a new group is accepted. Four names always are (UN-RFC 0022 §10, 0025 §3.3).
    pub(super) fn takes_new_group(&self, group: &GroupId) -> bool {
        self.new_groups == ACCEPT || matches!(group.name(), "profile" | "avatar" | "ripe" | "state")
    }
}

/// One stray comma in a node's `excludes` must not hide the rest of its policy. A pattern that is too costly to match
/// for each article counts as not stated, and the node then refuses those articles itself.
fn lossy_wildmat<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Wildmat, D::Error> {
    let text = String::deserialize(deserializer)?;
    // Only a star that something follows makes the matching go back and try again.
    let cost = |part: &str| if part.trim_end_matches('*').contains('*') { part.len() } else { 1 };
    let is_affordable =
        text.len() <= EXCLUDES_BYTES && text.split(',').map(cost).sum::<usize>() <= EXCLUDES_COST;
    Ok(if is_affordable { Wildmat::lossy(&text) } else { Wildmat::nothing() })
}

/// Any word but `accept` refuses (UN-RFC 0022 §10).
mod accept_or_refuse {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::ACCEPT;

    pub fn serialize<S: Serializer>(accepts: &bool, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(if *accepts { ACCEPT } else { "refuse" })
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
        Ok(String::deserialize(deserializer)? == ACCEPT)
    }
}
