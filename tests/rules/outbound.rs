//! What may go out.

use instep::protocol::{Article, KeyBound, MINUTE, Network, Policy};
use instep::reconcile::Scope;
use instep::rules::Outcome;
use instep::rules::outbound::{Recipient, needs_known_origin, release_time};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::{NOW, manifest, pattern, plain, post, removal, signed};

/// A peer: our settings for it, and what it states.
struct Peer {
    network: Network,
    groups: &'static str,
    path_identity: &'static str,
    policy: Policy,
    scope: Scope,
}

fn node() -> Peer {
    let (network, policy, scope) = (Network::Unseenet, Policy::permissive(), Scope::all());
    Peer { network, groups: "*", path_identity: "carol.test", policy, scope }
}

fn inn(groups: &'static str) -> Peer {
    Peer { network: Network::Plain, groups, ..node() }
}

impl Peer {
    /// The label of the outcome, or "offered".
    fn judge(&self, article: &Article, current: Option<&Article>, is_needed: bool) -> &'static str {
        let (groups, key_bound) = (&pattern(self.groups), &KeyBound::default());
        let recipient =
            Recipient { network: self.network, groups, path_identity: self.path_identity, key_bound };
        let judged =
            recipient.is_worth_offering((&self.policy, &self.scope), article, current, is_needed, &|_| true);
        judged.map_or_else(Outcome::label, |()| "offered")
    }
}

#[test]
fn an_article_is_offered_unless_a_rule_keeps_it() {
    let [talk, renewed] = [1, 2].map(|serial| signed(manifest("talk").serial(serial)));
    let (local, hello) = (signed(manifest("talk").field("local", true.into())), signed(post("talk")));
    let [profile, avatar] = ["profile", "avatar"].map(|name| signed(manifest(name)));
    let partial = || Peer { scope: Scope::with_prefixes(&[]).unwrap(), ..node() };
    let demanding = |change: fn(&mut Policy)| {
        let mut peer = node();
        change(&mut peer.policy);
        peer
    };
    for (case, peer, article, current, expected) in [
        ("a post", node(), &hello, Some(&talk), "offered"),
        ("a local group's post", node(), &hello, Some(&local), "local"),
        ("a local group's manifest", node(), &local, Some(&local), "local"),
        ("a post whose manifest home does not show", node(), &hello, None, "deferred"),
        ("a removal, whose manifest is gone", node(), &signed(removal("talk")), None, "offered"),
        ("a group outside `groups`", Peer { groups: "*,!talk@*", ..node() }, &hello, Some(&talk), "not_sent"),
        ("a superseded manifest", node(), &talk, Some(&renewed), "missing"),
        (
            "an avatar for a peer without them",
            demanding(|it| it.avatars = false),
            &avatar,
            Some(&avatar),
            "avatar",
        ),
        ("too little postage for the peer", demanding(|it| it.min_pow = 30), &hello, Some(&talk), "postage"),
        ("a manifest outside the peer's ranges", partial(), &profile, Some(&profile), "out_of_range"),
        ("a removal outside the peer's ranges", partial(), &signed(removal("profile")), None, "offered"),
        ("a crosspost with one of its groups", inn("comp.*"), &plain("alt.a,comp.b", ""), None, "offered"),
        ("a crosspost that `groups` poisons", inn("*,@alt.*"), &plain("alt.a,comp.b", ""), None, "not_sent"),
        ("a local distribution", inn("*"), &plain("comp.b", "Distribution: local\r\n"), None, "local"),
        (
            "the peer in `Path`",
            Peer { path_identity: "bob.test", ..inn("*") },
            &plain("comp.b", ""),
            None,
            "in_path",
        ),
    ] {
        assert_eq!(peer.judge(article, current, false), expected, "{case}");
    }
    assert_eq!(
        node().judge(&talk, Some(&renewed), true),
        "offered",
        "a superseded manifest that a post needs"
    );
}

#[test]
fn only_a_removal_needs_a_known_origin() {
    let drafts = [manifest("talk"), post("talk"), removal("talk")];
    assert_eq!(drafts.map(|draft| needs_known_origin(&signed(draft))), [false, false, true]);
}

#[test]
fn a_post_waits_up_to_a_minute_from_its_arrival() {
    let mut rng = StdRng::seed_from_u64(1);
    for (network, age, longest) in [
        (Network::Unseenet, 0, MINUTE),
        (Network::Unseenet, 45, 15),
        (Network::Unseenet, MINUTE, 0),
        (Network::Plain, 0, 0),
    ] {
        let waits: Vec<_> =
            (0..2000).map(|_| release_time(network, NOW - age, false, NOW, &mut rng) - NOW).collect();
        assert_eq!(
            (waits.iter().min(), waits.iter().max()),
            (Some(&0), Some(&longest)),
            "{network}, {age} s old"
        );
    }
}

#[test]
fn a_post_that_home_sends_too_waits_until_homes_own_delay_is_over() {
    let mut rng = StdRng::seed_from_u64(1);
    let waits: Vec<_> =
        (0..2000).map(|_| release_time(Network::Unseenet, NOW, true, NOW, &mut rng) - NOW).collect();
    assert_eq!((waits.iter().min(), waits.iter().max()), (Some(&MINUTE), Some(&(2 * MINUTE))));
}
