//! One pass is enough, even where an article needs others that the peer does not list.

use crate::pair::Pair;
use crate::support::{Article, Author, Commands};

/// Syncs with a peer that got an inbox's manifest 200 days ago and a message to it just now.
fn deliver_to_an_old_inbox(lacking: &'static [&str]) -> Commands {
    let mut pair = Pair::start();
    let bob = pair.make_bob_lack(lacking);
    let inbox = Author::new(0).inbox().aged(200).sign();
    let message = Author::new(1).sealed_message(&inbox);
    pair.bob.load([&inbox]);
    pair.bob.backdate_arrivals(200);
    pair.bob.load([&message]);

    pair.engine.sync();

    pair.home.assert_has([&inbox, &message]);
    pair.assert_in_step();
    bob.commands
}

#[test]
fn an_old_inbox_is_found_by_reconciling() {
    let commands = deliver_to_an_old_inbox(&[]);

    assert!(commands.position("XUN-RECONCILE") < commands.position("NEWNEWS"));
}

#[test]
fn an_old_inbox_is_looked_up_where_the_peer_cannot_reconcile() {
    let commands = deliver_to_an_old_inbox(&["UNSEENET-RECONCILE"]);

    assert!(commands.count("XUN-MANIFESTS") > 0);
    assert_eq!(commands.count("GROUP"), 0);
}

#[test]
fn an_old_inbox_is_read_from_its_group_where_the_peer_has_no_lookup() {
    let commands = deliver_to_an_old_inbox(&["UNSEENET-RECONCILE", "UNSEENET-MANIFESTS"]);

    assert!(commands.position("GROUP") < commands.position("HDR"));
    assert_eq!(commands.count("XUN-MANIFESTS"), 0);
}

fn pair_that_requires_ripening() -> Pair {
    Pair::start_with(|pair| {
        pair.home.require_ripening();
        pair.bob.require_ripening();
    })
}

#[test]
fn ripe_manifests_go_in_before_their_authors_other_manifests() {
    let pair = pair_that_requires_ripening();
    // Reconciling yields hash order, which puts about half of the profiles first.
    let authors = Author::ripened(0..20);
    pair.bob.load(&authors.iter().map(Author::ripe_manifest).collect::<Vec<_>>());
    pair.bob.load(&authors.iter().map(|author| author.profile().sign()).collect::<Vec<_>>());
    pair.bob.backdate_arrivals(200);

    let report = pair.engine.sync();

    pair.assert_in_step();
    assert_eq!(report.peer("bob").accepted, 40);
}

#[test]
fn unlisted_ripe_manifests_are_looked_up_in_batches() {
    let mut pair = pair_that_requires_ripening();
    let bob = pair.make_bob_lack(&["UNSEENET-RECONCILE"]);
    let authors = Author::ripened(0..20);
    let ripe: Vec<Article> = authors.iter().map(Author::ripe_manifest).collect();
    // The owner posts nothing, so only the inbox's manifest leads to the owner's ripe@.
    let (owner, posters) = (&authors[0], &authors[1..]);
    let (inbox, group) = (owner.inbox().sign(), posters[0].group("ripened").sign());
    pair.bob.load(ripe.iter().chain([&inbox, &group]));
    pair.bob.backdate_arrivals(200);
    let mut posts: Vec<Article> = posters.iter().map(|author| author.post(&group, "Hello")).collect();
    posts.push(Author::new(100).sealed_message(&inbox));
    pair.bob.load(&posts);

    pair.engine.sync();

    pair.home.assert_has(ripe.iter().chain([&inbox, &group]).chain(&posts));
    let lookups = bob.commands.count("XUN-MANIFESTS");
    assert!(lookups < ripe.len() / 2, "{lookups} lookups for {} manifests", ripe.len());
}
