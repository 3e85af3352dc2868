//! What may come in.

use std::collections::HashMap;

use instep::protocol::{Article, DAY, GroupId, KeyBound, Network, Policy, Refusal};
use instep::reconcile::Scope;
use instep::rules::inbound::{Holdings, Inbound, Route, Sender, outdated_manifests, refusal_of_offer};
use instep::rules::{Entry, Outcome, Reason};

use crate::{NOW, manifest, pattern, plain, post, removal, signed};

/// A node and its settings for one peer.
#[derive(Clone)]
struct Node {
    network: Network,
    policy: Policy,
    scope: Scope,
    keeps: bool,
    holds: bool,
    accept: &'static str,
    pull: &'static str,
}

impl Holdings for Node {
    fn keeps(&self, _: &GroupId) -> bool {
        self.keeps
    }

    fn holds(&self, _: &GroupId) -> bool {
        self.holds
    }
}

fn node() -> Node {
    let (network, policy, scope) = (Network::Unseenet, Policy::permissive(), Scope::all());
    Node { network, policy, scope, keeps: false, holds: false, accept: "*", pull: "*" }
}

fn with_policy(change: impl FnOnce(&mut Policy)) -> Node {
    let mut node = node();
    change(&mut node.policy);
    node
}

/// A partial node with no ranges.
fn partial() -> Node {
    Node { scope: Scope::with_prefixes(&[]).unwrap(), ..node() }
}

fn inn(accept: &'static str, pull: &'static str) -> Node {
    Node { network: Network::Plain, accept, pull, ..node() }
}

impl Node {
    fn with_rules<T>(&self, ask: impl FnOnce(Inbound<'_>, Sender<'_>) -> T) -> T {
        let Self { network, policy, scope, .. } = self;
        let rules =
            Inbound { network: *network, policy, key_bound: &KeyBound::default(), scope, holdings: self };
        ask(rules, Sender { accept: &pattern(self.accept), pull: &pattern(self.pull) })
    }

    /// The label of the reason, or "taken".
    fn check(&self, route: &Route, article: &Article) -> &'static str {
        let copy = (article.id(), article.raw().clone());
        self.with_rules(|rules, sender| rules.check(sender, route, copy, NOW))
            .map_or_else(Reason::label, |_| "taken")
    }

    fn prefilter(&self, route: &Route, article: &Article) -> Option<Reason> {
        let header = article.groups().collect::<Vec<_>>().join(",");
        self.with_rules(|rules, sender| rules.prefilter_groups(sender, route, &header)).err()
    }
}

fn cases() -> Vec<(&'static str, Node, Route, Article, &'static str)> {
    use Route::*;
    let [profile, avatar] = ["profile", "avatar"].map(|name| signed(manifest(name)));
    let asked_for = || ManifestOf(profile.group().clone());
    let local = signed(manifest("talk").field("local", true.into()));
    let cancel = |groups| plain(groups, "Control: cancel <b@example.test>\r\n");
    vec![
        ("a post", node(), Direct, signed(post("talk")), "taken"),
        (
            "a kind that we do not know",
            node(),
            Direct,
            signed(post("talk").header("Control", "new")),
            "taken",
        ),
        ("a local group's manifest", node(), Direct, local, "local"),
        ("a post over `max_size`", with_policy(|it| it.max_size = 100), Direct, signed(post("talk")), "size"),
        ("too little postage", with_policy(|it| it.min_pow = 30), Direct, signed(post("talk")), "postage"),
        ("an avatar where they are off", with_policy(|it| it.avatars = false), Direct, avatar, "avatar"),
        (
            "a group in `excludes`",
            with_policy(|it| it.excludes = pattern("talk@*")),
            Direct,
            signed(post("talk")),
            "excluded",
        ),
        (
            "a post at a mirror",
            with_policy(|it| it.state_only = true),
            Direct,
            signed(post("inbox")),
            "not_carried",
        ),
        (
            "a group outside `accept`",
            Node { accept: "*,!talk@*", ..node() },
            Direct,
            signed(post("talk")),
            "not_accepted",
        ),
        (
            "a pushed group outside `pull`",
            Node { pull: "other@*", ..node() },
            Direct,
            signed(post("talk")),
            "taken",
        ),
        ("an ordinary group at a partial node", partial(), Direct, signed(post("talk")), "taken"),
        ("a manifest outside the ranges", partial(), Direct, profile.clone(), "out_of_range"),
        ("... that was asked for", partial(), asked_for(), profile.clone(), "taken"),
        (
            "... that came in place of another",
            partial(),
            asked_for(),
            signed(manifest("inbox")),
            "out_of_range",
        ),
        ("... of a kept group", Node { keeps: true, ..partial() }, Direct, profile.clone(), "taken"),
        (
            "... of a held group that is not kept",
            Node { holds: true, ..partial() },
            Direct,
            profile.clone(),
            "out_of_range",
        ),
        (
            "the removal of a held group",
            Node { holds: true, ..partial() },
            Direct,
            signed(removal("profile")),
            "taken",
        ),
        ("the removal of any other", partial(), Direct, signed(removal("profile")), "out_of_range"),
        (
            "a crosspost with one accepted group",
            inn("comp.*", "*"),
            Direct,
            plain("alt.a,comp.b", ""),
            "taken",
        ),
        (
            "a crosspost that `accept` poisons",
            inn("*,@alt.*", "*"),
            Direct,
            plain("alt.a,comp.b", ""),
            "not_accepted",
        ),
        (
            "a listed crosspost that `pull` poisons",
            inn("*", "*,@alt.*"),
            Listed,
            plain("alt.a,comp.b", ""),
            "not_pulled",
        ),
        ("a cancel in a pulled group", inn("*", "comp.*"), ListedAsControl, cancel("comp.b"), "taken"),
        ("a cancel in another", inn("*", "comp.*"), ListedAsControl, cancel("alt.a"), "not_pulled"),
    ]
}

#[test]
fn an_article_is_taken_unless_a_rule_refuses_it() {
    for (case, node, route, article, expected) in cases() {
        assert_eq!(node.check(&route, &article), expected, "{case}");
    }
}

#[test]
fn the_prefilter_refuses_nothing_that_would_be_taken() {
    let mut refused = 0;
    // A manifest that is asked for by its group is not prefiltered.
    for (case, node, route, article, expected) in
        cases().into_iter().filter(|it| !matches!(it.2, Route::ManifestOf(_)))
    {
        if let Some(reason) = node.prefilter(&route, &article) {
            assert_eq!(reason.label(), expected, "{case}");
            refused += 1;
        }
    }
    assert_eq!(refused, 8);
}

#[test]
fn an_article_under_another_message_id_is_refused() {
    let (article, other) = (signed(post("talk")), signed(post("chat")));
    let copy = (other.id(), article.raw().clone());
    let checked = node().with_rules(|rules, sender| rules.check(sender, &Route::Direct, copy, NOW));
    assert_eq!(checked.err(), Some(Refusal::Signature.into()));
}

#[test]
fn newnews_is_not_asked_for_what_home_refuses_by_name() {
    for (node, expected) in [
        (node(), "*"),
        (with_policy(|it| (it.avatars, it.sites) = (false, false)), "*,!avatar@*,!site@*"),
        (inn("*", "comp.*,@comp.binaries.*"), "comp.*,!comp.binaries.*"),
    ] {
        assert_eq!(node.with_rules(|rules, sender| rules.groups_to_list(sender)).to_string(), expected);
    }
}

#[test]
fn an_offer_is_refused_at_once_only_after_a_final_refusal() {
    for (reason, is_refused) in [
        (Reason::Deferred, false),
        (Reason::HomeFailed, false),
        (Reason::Rejected, false),
        (Reason::NotPulled, false),
        (Refusal::Postage.into(), true),
    ] {
        let entry =
            Entry::queued(signed(post("talk")).id().clone(), NOW, NOW).after_try(reason, NOW + DAY, None);
        assert_eq!(refusal_of_offer(&entry), is_refused.then_some(reason));
    }
}

#[test]
fn a_server_gets_only_the_newest_manifest_of_a_group() {
    let version = |serial| signed(manifest("profile").serial(serial));
    let held = HashMap::from([(version(2).group().clone(), version(2))]);
    let batch = [version(1), version(2), version(3), version(4), signed(post("profile"))];
    let [stale, queued] = [Refusal::Stale.into(), Outcome::Declined(Reason::Queued)];
    assert_eq!(
        outdated_manifests(&batch, &held),
        [Some(stale), Some(Outcome::Duplicate), Some(queued), None, None]
    );
}
