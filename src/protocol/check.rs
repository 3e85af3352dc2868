//! The checks that do not depend on what a server has stored.

use bytes::Bytes;

use super::key_bound::MAX_LIFETIME;
use super::postage::Tariff;
use super::refusal::require;
use super::{Article, HOUR, KeyBound, Kind, Manifest, Policy, Refusal, Timestamp};

/// How far a `Date` may lie ahead (UN-RFC 0002 §2.5).
const MAX_CLOCK_SKEW: Timestamp = HOUR;

/// Parses and verifies an article from a peer, and refuses it if a node with this policy is sure to.
///
/// Posting rules, unknown kinds, unreadable dates and the exact postage are left to the server. So is the
/// ownership of ordinary groups, which may lie with a council instead of one key (UN-RFC 0054).
pub fn check(raw: Bytes, policy: &Policy, key_bound: &KeyBound, now: Timestamp) -> Result<Article, Refusal> {
    require(raw.len() <= policy.max_size, Refusal::Size)?;
    let article = Article::parse(raw)?;
    article.verify()?;
    require(article.date() <= Some(now.saturating_add(MAX_CLOCK_SKEW)), Refusal::FutureDate)?;
    policy.check_size_and_group(&article, key_bound)?;

    let is_key_bound = key_bound.contains(article.group());
    if is_key_bound && article.kind() == Kind::Removal {
        require(article.is_by_group_owner(), Refusal::Owner)?;
    }
    Tariff::new(&article, policy, None).require_least_postage()?;

    if let Some(manifest) = article.manifest() {
        if is_key_bound {
            check_owner_and_lifetime(&article, manifest)?;
        }
        require(!manifest.local, Refusal::Local)?;
        require(manifest.expires.is_none_or(|expires| now < expires), Refusal::Expired)?;
    }
    Ok(article)
}

fn check_owner_and_lifetime(article: &Article, manifest: &Manifest) -> Result<(), Refusal> {
    let owner = manifest.owner.ok_or(Refusal::Syntax)?;
    require(Some(&owner) == article.author() && article.group().is_owned_by(&owner), Refusal::Owner)?;
    let expires = manifest.expires.ok_or(Refusal::Syntax)?;
    require(article.date().is_none_or(|date| expires <= date + MAX_LIFETIME), Refusal::Syntax)
}
