//! What may come in. The engine refuses what home is sure to refuse or the operator has ruled out; home judges the
//! rest.

use std::collections::HashMap;

use bytes::Bytes;

use super::{Entry, Outcome, Reason};
use crate::protocol::{
    Article, GroupId, KeyBound, Kind, MessageId, Network, Policy, Refusal, Timestamp, Wildmat,
};
use crate::reconcile::Scope;

/// How we came to have a peer's article.
#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    /// The peer pushed it, or we asked for it by its Message-ID.
    Direct,
    /// `NEWNEWS` listed it under a group that `pull` covers.
    Listed,
    /// `NEWNEWS` listed it as a control message, which says nothing of the groups that it is about.
    ListedAsControl,
    /// We asked for this group's manifest, which a partial node takes even outside its ranges.
    ManifestOf(GroupId),
}

/// What our configuration says of a peer that sends articles.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    /// What we take from it.
    pub accept: &'a Wildmat,
    /// What we ask it for.
    pub pull: &'a Wildmat,
}

/// What a partial node has outside its ranges.
pub trait Holdings {
    /// Whether the group is kept up to date because a user wants it.
    fn keeps(&self, group: &GroupId) -> bool;
    /// Whether home has a manifest of the group.
    fn holds(&self, group: &GroupId) -> bool;
}

/// What home takes.
#[derive(Clone, Copy)]
pub struct Inbound<'a> {
    /// Home's kind of network.
    pub network: Network,
    /// Home's policy.
    pub policy: &'a Policy,
    /// The names of the key-bound groups.
    pub key_bound: &'a KeyBound,
    /// The ranges of key-bound groups that home carries.
    pub scope: &'a Scope,
    /// The exceptions to those ranges.
    pub holdings: &'a dyn Holdings,
}

impl Inbound<'_> {
    /// Judges an article that a peer sent under this Message-ID. Every such article comes through here.
    pub fn check(
        self,
        sender: Sender<'_>,
        route: &Route,
        (id, raw): (&MessageId, Bytes),
        now: Timestamp,
    ) -> Result<Article, Reason> {
        let article = self.network.check(id, raw, self.policy, self.key_bound, now)?;
        let was_asked_for = matches!(route, Route::ManifestOf(group) if group == article.group());
        let is_in_range = self.needs(article.group())
            || (article.kind() == Kind::Manifest && was_asked_for)
            || (article.kind() == Kind::Removal && self.holdings.holds(article.group()));
        if article.id() != id {
            Err(Refusal::Signature.into())
        } else if !article.is_in(sender.accept) {
            Err(Refusal::NotAccepted.into())
        } else if !is_in_range {
            Err(Refusal::OutOfRange.into())
        } else if !sender.pulls(route, article.groups()) {
            Err(Reason::NotPulled)
        } else {
            Ok(article)
        }
    }

    /// Whether the peer may have groups that we refuse by name, so that [`Self::prefilter_groups`] saves downloads.
    pub fn refuses_some_groups(self, sender: Sender<'_>, theirs: &Policy) -> bool {
        let ours = self.policy;
        ours.refused_names().any(|name| theirs.refused_names().all(|also| also != name))
            || !(ours.excludes.is_nothing() || ours.excludes == theirs.excludes)
            || !sender.accept.is_everything()
            || !self.scope.is_all()
    }

    /// Judges an article by its `Newsgroups` header, before it is downloaded.
    pub fn prefilter_groups(self, sender: Sender<'_>, route: &Route, header: &str) -> Result<(), Reason> {
        let groups = self.network.groups(header);
        let names = || groups.iter().map(GroupId::as_str);
        if groups.is_empty() {
            return Ok(());
        } else if !sender.pulls(route, names()) {
            return Err(Reason::NotPulled);
        } else if !sender.accept.covers(names()) {
            return Err(Refusal::NotAccepted.into());
        }
        for group in &groups {
            self.policy.carries(group, self.key_bound)?;
            // The article may be the removal of a group that we hold.
            if !self.needs(group) && !self.holdings.holds(group) {
                return Err(Refusal::OutOfRange.into());
            }
        }
        Ok(())
    }

    /// Judges an article by its `Control` header, before it is downloaded.
    pub fn prefilter_control(self, header: &str) -> Result<(), Reason> {
        let is_taken = !self.policy.state_only || matches!(header, "manifest" | "rmgroup");
        if is_taken { Ok(()) } else { Err(Refusal::NotCarried.into()) }
    }

    /// The pattern for `NEWNEWS`: `pull`, less the names that home is sure to refuse.
    pub fn groups_to_list(self, sender: Sender<'_>) -> Wildmat {
        let pull = sender.pull.without_poison();
        let takes_only_state = self.policy.state_only && pull.is_everything();
        let carried = if takes_only_state { self.key_bound.wildmat() } else { pull.clone() };
        let narrowed =
            self.policy.refused_names().fold(carried.to_string(), |groups, name| format!("{groups},!{name}"));
        // The whole command must fit in 512 bytes.
        narrowed.parse().ok().filter(|_| narrowed.len() < 450).unwrap_or(pull)
    }

    fn needs(self, group: &GroupId) -> bool {
        !is_outside(self.scope, self.key_bound, group) || self.holdings.keeps(group)
    }
}

impl Sender<'_> {
    /// Applies the parts of `pull` that `NEWNEWS` cannot: its poison, and the choice among control messages.
    fn pulls<'g>(self, route: &Route, mut groups: impl Iterator<Item = &'g str>) -> bool {
        match route {
            Route::Direct | Route::ManifestOf(_) => true,
            Route::Listed => !groups.any(|group| self.pull.poisons(group)),
            Route::ListedAsControl => {
                self.pull.covers(groups.map(|group| group.strip_suffix(".ctl").unwrap_or(group)))
            }
        }
    }
}

/// Whether a group is key-bound and lies outside a partial node's ranges.
pub fn is_outside(scope: &Scope, key_bound: &KeyBound, group: &GroupId) -> bool {
    !scope.is_all() && key_bound.contains(group) && !scope.contains(group.into())
}

/// Why a peer's offer is refused at once, given its ledger entry. What we do not pull may still be pushed.
pub fn refusal_of_offer(entry: &Entry) -> Option<Reason> {
    Some(entry.reason()).filter(|&reason| entry.due().is_none() && reason != Reason::NotPulled)
}

/// The outcome of each manifest that is not the newest of its group, since a server would store and forward it.
///
/// `held` are home's manifests. One that loses only to another in `articles` stays queued, as home may refuse that.
pub fn outdated_manifests(articles: &[Article], held: &HashMap<GroupId, Article>) -> Vec<Option<Outcome>> {
    let mut newest: HashMap<&GroupId, &Article> = HashMap::new();
    for manifest in articles.iter().filter(|article| article.kind() == Kind::Manifest) {
        let best = newest.entry(manifest.group()).or_insert(manifest);
        if manifest.supersedes(best) {
            *best = manifest;
        }
    }
    let judge = |article: &Article| {
        article.manifest()?;
        match held.get(article.group()) {
            Some(held) if held.id() == article.id() => Some(Outcome::Duplicate),
            Some(held) if !article.supersedes(held) => Some(Refusal::Stale.into()),
            _ => (newest[article.group()].id() != article.id()).then_some(Outcome::Declined(Reason::Queued)),
        }
    };
    articles.iter().map(judge).collect()
}
