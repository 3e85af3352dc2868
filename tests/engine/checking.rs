//! What a peer serves is checked before home sees it. A refusal is counted, and is no failure.

use crate::pair::Pair;
use crate::support::{Article, Author, profiles};

/// Gives bob ten good articles beside `bad`, and checks that a pass keeps only `bad` from home.
/// Returns the reason.
fn refusal_of(bad: &Article, pair: &mut Pair) -> String {
    let to_home = pair.watch_home();
    let good = profiles(100..110);
    pair.bob.load(&good);

    let report = pair.engine.sync();

    pair.home.assert_has(&good);
    to_home.commands.assert_never_sent([bad]);
    let mut refusals = report.peer("bob").refused.iter().filter(|(_, count)| **count > 0);
    let (Some((reason, 1)), None) = (refusals.next(), refusals.next()) else {
        panic!("expected one refusal: {:?}", report.peers);
    };
    reason.clone()
}

/// The reason for refusing a good manifest that bob serves as other octets.
fn refusal_of_spoiled(spoil: impl FnOnce(String) -> String) -> String {
    let mut pair = Pair::start();
    let article = Author::new(0).profile().set("title", "genuine").sign();
    pair.bob.load([&article]);
    pair.bob.overwrite(&article, spoil(article.text()).as_bytes());
    refusal_of(&article, &mut pair)
}

#[test]
fn refuses_a_forged_article() {
    assert_eq!(refusal_of_spoiled(|text| text.replace("genuine", "altered")), "signature");
}

#[test]
fn refuses_an_article_that_cannot_be_parsed() {
    assert_eq!(refusal_of_spoiled(|text| format!("not a header\r\n{text}")), "syntax");
}

#[test]
fn refuses_too_little_postage() {
    assert_eq!(refusal_of_spoiled(|text| text.replace("bits=12", "bits=11")), "postage");
}

#[test]
fn refuses_a_manifest_over_its_groups_size_limit() {
    // The header lies outside the signature, so size is the only fault.
    let padding = format!("Approval: {}\r\n", "x".repeat(10 * 1024));

    assert_eq!(refusal_of_spoiled(|text| padding + &text), "size");
}

#[test]
fn a_copy_spoiled_by_one_peer_is_still_taken_from_another() {
    let mut pair = Pair::start();
    let article = Author::new(0).profile().sign();
    pair.bob.load([&article]);
    pair.bob.overwrite(&article, article.text().replace("bits=12", "bits=11").as_bytes());
    assert_eq!(pair.engine.sync().peer("bob").refused_for("postage"), 1);
    let carol = pair.add_peer("carol");
    carol.load([&article]);

    pair.engine.sync();

    assert_eq!(pair.home.stored(&article), article.bytes);
}

#[test]
fn screens_out_an_ordinary_manifest_that_would_stop_home() {
    let mut pair = Pair::start();
    // The server accepts this, and then fails at every start.
    let manifest = Author::new(0).group("harmful").set("retention_days", "30").sign();
    pair.bob.load([&manifest]);

    refusal_of(&manifest, &mut pair);

    pair.home.start();
    pair.home.assert_lacks([&manifest]);
}

#[test]
fn refuses_what_the_peers_accept_leaves_out() {
    let mut pair = Pair::start();
    pair.engine.peer(pair.bob.as_peer().set("accept", "*,!inbox@*"));
    let inbox = Author::new(0).inbox().sign();
    pair.bob.load([&inbox]);

    assert_eq!(refusal_of(&inbox, &mut pair), "not_accepted");
}

#[test]
fn refuses_an_avatar_that_home_does_not_carry() {
    let mut pair = Pair::start_with(|pair| {
        pair.bob.set("node.avatars", "accept");
    });
    let avatar = Author::new(0).key_bound("avatar", "channel").sign();
    pair.bob.load([&avatar]);

    assert_eq!(refusal_of(&avatar, &mut pair), "avatar");
}

#[test]
fn a_peers_local_group_stays_with_it() {
    let pair = Pair::start();
    let [local, public] = [true, false].map(|local| {
        let author = Author::new(local.into());
        let group = author.group("notices").set("local", local).sign();
        let post = author.post(&group, "Hello");
        [group, post]
    });
    local.iter().chain(&public).for_each(|article| pair.bob.post(article));

    pair.engine.sync();

    pair.home.assert_has(&public);
    pair.home.assert_lacks(&local);
}
