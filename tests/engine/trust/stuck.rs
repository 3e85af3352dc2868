//! One thing that is stuck never stops the rest.

use instep::protocol::{DAY, HOUR};

use super::{says, shared_group};
use crate::pair::Pair;
use crate::support::{Answer, Article, Author, PretendClock, Reply, ScriptedPeer, profiles};

const FAULTS: [fn() -> Answer; 2] = [|| Answer::Close, || Answer::Silence];

#[test]
fn posts_cross_both_ways_although_the_peer_never_answers_a_reconciliation() {
    for fault in FAULTS {
        let mut pair = Pair::start();
        let posts = Author::new(1).posts(&shared_group(&pair), 0..10);
        pair.home.load(&posts[..5]);
        pair.bob.load(&posts[5..]);
        let _bob = pair.break_bob("XUN-RECONCILE", fault);

        pair.engine.set("limits.timeout_seconds", 3).failing_sync();

        pair.home.assert_has(&posts);
        pair.bob.assert_has(&posts);
    }
}

#[test]
fn offers_go_on_after_a_week_in_which_every_pass_has_failed() {
    let mut pair = Pair::start();
    let group = shared_group(&pair);
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), |request, _| match request.verb() {
        "XUN-RECONCILE" | "NEWNEWS" => Answer::Close,
        _ => Answer::Relay,
    }));
    let clock = PretendClock::new();
    clock.advance(8 * DAY);
    let engine = pair.engine.in_process(clock);
    let post = Author::new(1).post(&group, "Hello");

    pair.home.load([&post]);

    engine.until("bob has the post", || pair.bob.has(&post));
}

#[test]
fn manifests_that_were_left_to_a_reconciliation_are_offered_if_none_succeeds_for_a_day() {
    let mut pair = Pair::start();
    shared_group(&pair);
    let manifests = profiles(0..30);
    pair.home.load(&manifests[..10]);
    let link = pair.watch_bob();
    link.cut();
    pair.engine.set("limits.backlog", 5).failing_sync();
    pair.home.load(&manifests[10..]);
    pair.engine.failing_sync();
    let _bob = pair.break_bob("XUN-RECONCILE", || Answer::Close);
    pair.engine.failing_sync();
    assert_eq!(pair.bob.count(&manifests), 10);

    let engine = pair.engine.in_process(PretendClock::new());
    engine.clock.advance(DAY + HOUR);

    engine.until("bob has them all", || pair.bob.count(&manifests) == manifests.len());
}

#[test]
fn the_articles_behind_25_000_that_the_peer_has_lost_arrive() {
    for reply in ["430 no such article", "502 not for you"] {
        let mut pair = Pair::start();
        let posts = Author::new(1).posts(&shared_group(&pair), 0..20);
        pair.bob.load(&posts);
        let lost = if reply.starts_with("430") { 25_000 } else { 2_500 };
        let ids = (0..lost).map(|n| format!("<lost{n}@x>")).chain(posts.iter().map(|post| post.id.clone()));
        let listing: String = ids.map(|id| id + "\r\n").collect();
        let _bob =
            pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| match request.verb() {
                "NEWNEWS" => Answer::Reply(Reply::block("230 list follows", listing.clone())),
                "ARTICLE" if request.argument().starts_with("<lost") => says(reply),
                _ => Answer::Relay,
            }));

        assert_eq!(pair.engine.sync().peer("bob").accepted, 20, "{reply}");
    }
}

/// Bob goes silent at these verbs for one article.
fn silence_at(pair: &mut Pair, verbs: &'static [&str], article: &Article) -> ScriptedPeer {
    let id = article.id.clone();
    pair.engine.set("limits.timeout_seconds", 3);
    pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| {
        if verbs.contains(&request.verb()) && request.line.ends_with(&id) {
            Answer::Silence
        } else {
            Answer::Relay
        }
    }))
}

#[test]
fn silence_at_one_offer_holds_up_no_other() {
    for (verbs, crossed) in [(&["CHECK"][..], 10), (&["STAT"], 10), (&["CHECK", "STAT", "TAKETHIS"], 9)] {
        let mut pair = Pair::start();
        let manifests = profiles(0..10);
        pair.home.load(&manifests);
        let _bob = silence_at(&mut pair, verbs, &manifests[4]);

        pair.engine.sync();

        assert_eq!(pair.bob.count(&manifests), crossed, "{verbs:?}");
    }
}

#[test]
fn silence_at_one_download_holds_up_no_other() {
    for (verbs, crossed) in [(&["HDR"][..], 10), (&["ARTICLE"], 9)] {
        let mut pair = Pair::start_with(|pair| {
            // The engine then asks for each article's group before it downloads that.
            pair.bob.set("node.avatars", "accept");
        });
        let manifests = profiles(0..10);
        pair.bob.load(&manifests);
        let bob = silence_at(&mut pair, verbs, &manifests[4]);

        pair.engine.sync();

        assert_eq!(pair.home.count(&manifests), crossed, "{verbs:?}");
        assert!(bob.commands.count("HDR") >= 10);
    }
}

#[test]
fn a_peer_that_hangs_up_on_every_hdr_or_lookup_is_still_pulled_from() {
    let mut pair = Pair::start_with(|pair| {
        pair.bob.set("node.avatars", "accept");
    });
    let posts = Author::new(1).posts(&shared_group(&pair), 0..300);
    let inbox = Author::new(2).inbox().sign();
    pair.bob.load([&inbox]);
    pair.bob.backdate_arrivals(200);
    pair.bob.load([&Author::new(3).sealed_message(&inbox)].into_iter().chain(&posts));
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), |request, _| match request.verb() {
        "HDR" | "XUN-MANIFESTS" | "XUN-RECONCILE" => Answer::Close,
        _ => Answer::Relay,
    }));

    pair.engine.failing_sync();

    pair.home.assert_has(&posts);
}

#[test]
fn an_article_that_home_will_not_show_holds_up_no_other() {
    for refusal in ["480 authentication required", "502 access denied"] {
        let mut pair = Pair::start();
        let posts = Author::new(1).posts(&shared_group(&pair), 0..10);
        pair.home.load(&posts);
        let id = posts[3].id.clone();
        let home = ScriptedPeer::new(pair.home.address(), move |request, _| match request.verb() {
            "ARTICLE" if request.argument() == id => says(refusal),
            _ => Answer::Relay,
        });

        pair.engine.set("home.address", home.address().to_string()).run(&["sync"]);

        assert_eq!(pair.bob.count(&posts), 9);
        let why = pair.engine.run(&["why", &posts[3].id]).success().stdout;
        assert!(why.contains(refusal) && why.contains("for bob"), "{why}");
        pair.home.backdate_arrivals(3);
        let engine = pair.engine.home(&pair.home).in_process(PretendClock::new());
        engine.clock.advance(HOUR);
        engine.until("it has crossed too", || pair.bob.has(&posts[3]));
    }
}

#[test]
fn a_peer_without_streaming_gets_1500_manifests() {
    let mut pair = Pair::start();
    pair.home.load(&profiles(0..1500));
    let _bob = pair.make_bob_lack(&["STREAMING"]);

    assert_eq!(pair.engine.sync().peer("bob").sent, 1500);

    pair.assert_in_step();
}

#[test]
fn an_oversized_push_is_read_to_its_end_and_refused() {
    let pair = Pair::start_with(|pair| {
        pair.engine.take_calls();
    });
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    let [large, next] = [1, 2].map(|n| Author::new(n).profile().sign());
    for filler in ["a line\r\n".repeat(400_000), "x".repeat(3 << 20) + "\r\n"] {
        let large = Article { bytes: [&large.bytes, filler.as_bytes()].concat(), ..large.clone() };
        let mut peer = pair.engine.client();
        assert_eq!(peer.push(&large), 439);
        peer.command("DATE").expect(111);
    }

    assert_eq!(pair.engine.client().push(&next), 239);
    assert!(pair.engine.run(&["why", &large.id]).stdout.contains("too large"));
}

#[test]
fn a_closed_groups_posts_take_their_key_update_along() {
    let pair = Pair::start_with(|pair| {
        pair.engine.peer(pair.bob.as_peer().set("pull", ""));
    });
    let engine = pair.engine.in_process(PretendClock::new());
    let groups = Author::closed_groups(20);
    pair.home.load(groups.iter().map(|[manifest, ..]| manifest));
    engine.until("the manifests have crossed", || pair.bob.count(groups.iter().flatten()) == 20);

    pair.home.load(groups.iter().flat_map(|[_, key_update, post]| [key_update, post]));

    engine.until("everything has crossed", || {
        engine.clock.advance(1);
        pair.bob.count(groups.iter().flatten()) == 60
    });
    assert!(engine.status("bob").tally.not_sent.is_empty(), "{:?}", engine.status("bob").tally);
}

#[test]
fn a_pushed_post_that_has_overtaken_its_key_update_is_put_off() {
    let pair = Pair::start_with(|pair| {
        pair.engine.take_calls();
    });
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    let ([manifest, key_update, post], mut peer) = (&Author::closed_groups(1)[0], pair.engine.client());

    assert_eq!([manifest, post, key_update, post].map(|article| peer.push(article)), [239, 431, 239, 239]);
}

#[test]
fn a_backlog_is_not_overtaken_by_the_manifest_that_bans_its_author() {
    let pair = Pair::start();
    let (group, author) = (shared_group(&pair), Author::new(1));
    let posts = [author.post(&group, "Before the ban"), Author::new(2).post(&group, "Before the price rose")];
    let banned = serde_json::json!([{ "key": author.key() }]);
    let update = Author::new(0).chat_group("chat").serial(2).set("banned", banned).set("min_pow", 14).sign();
    pair.home.load(posts.iter().chain([&update]));

    pair.engine.sync();

    pair.bob.assert_has(posts.iter().chain([&update]));
}

#[test]
fn offers_cross_although_the_peer_fails_at_a_question_of_the_opening() {
    let faults: [(_, fn() -> Answer, _); 2] =
        [("DATE", || says("503 no clock"), 1), ("LIST", || Answer::Close, 0)];
    for (verb, fault, code) in faults {
        let mut pair = Pair::start();
        let posts = Author::new(1).posts(&shared_group(&pair), 0..4);
        pair.home.load(&posts);
        let _bob = pair.break_bob(verb, fault);

        pair.engine.run(&["sync"]).exits_with(code);

        pair.bob.assert_has(&posts);
    }
}
