//! The remaining rules for key-bound manifests and removals, for a store with no server behind it.
//!
//! An article passes [`check`](super::check), then [`examine`], then [`admit`]. The first two need no
//! state and may run in parallel. Duplicates and removed groups are the caller's to recognise.

mod fields;
mod profile;
mod shape;

use super::json::Object;
use super::manifest::GroupType;
use super::postage::Tariff;
use super::refusal::require;
use super::ripening::Chain;
use super::{Article, HOUR, KeyBound, Kind, Manifest, Policy, Refusal, Timestamp};

/// Whether this build has the `vdf` feature. Without it, a mirror takes no `ripe@` manifests.
pub const VERIFIES_RIPENING: bool = cfg!(feature = "vdf");

/// The least time between the dates of two `state@` manifests (UN-RFC 0044 §7.1).
const STATE_INTERVAL: Timestamp = HOUR;

/// Applies the rules that need no state to an article that has passed [`check`](super::check).
///
/// The proofs of a `ripe@` manifest take milliseconds each, so they come last, after its postage.
pub fn examine(article: &Article, policy: &Policy, key_bound: &KeyBound) -> Result<(), Refusal> {
    require(article.has_fitting_envelope(), Refusal::Syntax)?;
    require(article.date().is_some(), Refusal::Date)?;
    // Even a node that never had the group keeps its removal and passes it on (UN-RFC 0013 §4).
    if article.kind() == Kind::Removal {
        return require(article.is_by_group_owner(), Refusal::Owner);
    }
    let manifest =
        article.manifest().filter(|_| key_bound.contains(article.group())).ok_or(Refusal::NotCarried)?;
    let is_ripe = article.is_ripe_manifest();
    require(VERIFIES_RIPENING || !is_ripe, Refusal::Unverifiable)?;

    let claim = article.claimed_point()?;
    let body = Object::parse(str::from_utf8(article.body()).map_err(|_| Refusal::Syntax)?)?;
    require(
        !names_files(article) && fields::are_valid(article.group().name(), manifest, &body),
        Refusal::Syntax,
    )?;

    if is_ripe {
        let chain = manifest.chain.as_ref().ok_or(Refusal::Syntax)?;
        let level =
            claim.filter(|point| chain.contains(point)).and_then(|point| point.level(policy.ripe_shift));
        Tariff::new(article, policy, None).require_postage(level)?;
        verify_chain(article, chain)?;
    }
    Ok(())
}

/// Decides whether an article that has passed [`examine`] changes the store.
///
/// `held` is the group's current manifest and `authors_ripe` that of [`Article::ripe_group`]; an
/// expired one counts as absent. [`Refusal::Unripened`] means that a newer `ripe@` may change the verdict.
pub fn admit(
    article: &Article,
    held: Option<&Article>,
    authors_ripe: Option<&Article>,
    policy: &Policy,
) -> Result<(), Refusal> {
    let current = held.and_then(Article::manifest);
    let tariff = Tariff::new(article, policy, current);
    let Some(manifest) = article.manifest() else {
        require(article.kind() == Kind::Removal, Refusal::NotCarried)?;
        require(held.is_none_or(|held| held.author() == article.author()), Refusal::Owner)?;
        return tariff.require_least_postage();
    };
    require_ripening_and_postage(article, authors_ripe, &tariff, policy)?;

    let Some((held, current)) = held.zip(current) else {
        return require(policy.takes_new_group(article.group()), Refusal::NotCarried);
    };
    let identity = |manifest: &Manifest| (manifest.group_type, manifest.owner, manifest.local);
    require(identity(manifest) == identity(current), Refusal::Immutable)?;
    if manifest.group_type == Some(GroupType::State) {
        require(article.date() >= held.date().map(|date| date + STATE_INTERVAL), Refusal::Rate)?;
    }
    if let Some(earlier) = &current.chain {
        require(manifest.chain.as_ref().is_some_and(|chain| chain.extends(earlier)), Refusal::Ripening)?;
    }
    require(article.supersedes(held), Refusal::Stale)
}

/// Checks level and postage. A claimed level counts only if the author's chain confirms it (UN-RFC 0025 §3.4).
fn require_ripening_and_postage(
    article: &Article,
    authors_ripe: Option<&Article>,
    tariff: &Tariff<'_>,
    policy: &Policy,
) -> Result<(), Refusal> {
    let claim = article.claimed_point()?;
    let claimed_level = claim.as_ref().and_then(|point| point.level(policy.ripe_shift));
    let ripe = if article.is_ripe_manifest() { Some(article) } else { authors_ripe };
    if claim.is_none() || ripe.is_some_and(|ripe| article.is_ripened_by(ripe)) {
        return tariff.require_level_and_postage(claimed_level);
    }
    tariff.require_level_and_postage(None).map_err(|refusal| {
        let lacks_only_proof = !tariff.waives_ripening() || tariff.require_postage(claimed_level).is_ok();
        if lacks_only_proof && !article.is_ripe_manifest() { Refusal::Unripened } else { refusal }
    })
}

/// Whether the article names attachments, which control articles must not (UN-RFC 0027 §5.2).
fn names_files(article: &Article) -> bool {
    const PREFIX: &[u8] = b"Attachment-";
    let is_attachment = |name: &[u8]| match name.split_at_checked(PREFIX.len()) {
        Some((prefix, [b'1'..=b'9', digits @ ..])) => {
            prefix.eq_ignore_ascii_case(PREFIX) && digits.iter().all(u8::is_ascii_digit)
        }
        _ => false,
    };
    article.header("Blobs").is_some() || article.header_names().any(is_attachment)
}

#[cfg(feature = "vdf")]
fn verify_chain(article: &Article, chain: &Chain) -> Result<(), Refusal> {
    require(article.author().is_some_and(|author| super::vdf::verify(author, chain)), Refusal::Ripening)
}

#[cfg(not(feature = "vdf"))]
fn verify_chain(_: &Article, _: &Chain) -> Result<(), Refusal> {
    Err(Refusal::Unverifiable)
}
