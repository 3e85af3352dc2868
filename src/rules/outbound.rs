//! What may leave home for a peer. In doubt, an article stays.

use rand::{Rng, RngExt};

use super::{Outcome, Reason};
use crate::protocol::{Article, KeyBound, Kind, Network, Policy, Refusal, Timestamp, Wildmat};
use crate::reconcile::Scope;

/// Whether the article is known not to be local. `manifest` is the current one of its group.
pub fn is_public(network: Network, article: &Article, manifest: Option<&Article>) -> bool {
    network.may_leave(article, manifest) == Some(true)
}

/// Whether the article is the manifest of a group that is not local.
pub fn is_public_manifest(article: &Article) -> bool {
    article.manifest().is_some_and(|manifest| !manifest.local)
}

/// Whether the article leaves only if it came from a peer, the operator or home's own feed. A removal deletes its
/// group's manifest, so nothing at home shows any more whether that group was local.
pub fn needs_known_origin(article: &Article) -> bool {
    article.kind() == Kind::Removal
}

/// Whether the article is a manifest that `current` has replaced, or whose group is gone.
pub fn is_superseded(article: &Article, current: Option<&Article>) -> bool {
    article.kind() == Kind::Manifest && current.is_none_or(|current| current.supersedes(article))
}

/// When a post may leave. Its random privacy delay counts from its `arrival`, so no time is waited twice.
///
/// If home sends the post to that peer itself, our delay begins after home's longest. The shorter of two random
/// delays would tell more about where the post began.
pub fn release_time(
    network: Network,
    arrival: Timestamp,
    home_sends_too: bool,
    now: Timestamp,
    rng: &mut impl Rng,
) -> Timestamp {
    let longest = network.privacy_delay();
    now.max(arrival + Timestamp::from(home_sends_too) * longest + rng.random_range(0..=longest))
}

/// What our configuration says of a peer that is to get articles.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    /// The kind of network that it shares with home.
    pub network: Network,
    /// What we send it.
    pub groups: &'a Wildmat,
    /// Its name in `Path` headers.
    pub path_identity: &'a str,
    /// The names of the key-bound groups.
    pub key_bound: &'a KeyBound,
}

impl Recipient<'_> {
    /// Whether the article may go to this peer. [`Reason::Deferred`] means that we cannot tell yet.
    ///
    /// `manifest` is the current one of its group, and `is_carried` tells whether home has a newsgroup. The caller
    /// has applied [`needs_known_origin`].
    pub fn may_get(
        self,
        article: &Article,
        manifest: Option<&Article>,
        is_carried: &dyn Fn(&str) -> bool,
    ) -> Result<(), Reason> {
        let may_leave = self.network.may_leave(article, manifest);
        if may_leave == Some(false) {
            Err(Refusal::Local.into())
        } else if !self.network.is_subscribed(article, self.groups, is_carried) {
            Err(Reason::NotSent)
        } else if self.network.has_been_at(article, self.path_identity) {
            Err(Reason::InPath)
        } else if is_superseded(article, manifest) {
            Err(Refusal::Stale.into())
        } else if may_leave.is_none() && article.kind() != Kind::Removal {
            Err(Reason::Deferred)
        } else {
            Ok(())
        }
    }

    /// Applies [`Self::may_get`] and the policy and ranges that the peer states. A superseded manifest is offered
    /// only if it `is_needed` by a post that follows it.
    pub fn is_worth_offering(
        self,
        (policy, scope): (&Policy, &Scope),
        article: &Article,
        manifest: Option<&Article>,
        is_needed: bool,
        is_carried: &dyn Fn(&str) -> bool,
    ) -> Result<(), Outcome> {
        let is_outside = self.key_bound.contains(article.group()) && !scope.contains(article.group().into());
        if is_outside && article.kind() != Kind::Removal {
            return Err(Refusal::OutOfRange.into());
        }
        match self.may_get(article, manifest, is_carried) {
            Err(Reason::Refused(Refusal::Stale)) if is_needed => return Ok(()),
            Err(Reason::Refused(Refusal::Stale)) => return Err(Outcome::Missing),
            verdict => verdict.map_err(Outcome::Declined)?,
        }
        let would_take = |manifest| self.network.would_take(policy, article, manifest, self.key_bound);
        let may_have_raised_its_price = manifest.is_some_and(Article::is_later_manifest);
        Ok(match would_take(manifest) {
            // The peer may still hold the manifest under which home took the article.
            Err(Refusal::Postage | Refusal::Ripening) if may_have_raised_its_price => would_take(None),
            verdict => verdict,
        }?)
    }
}
