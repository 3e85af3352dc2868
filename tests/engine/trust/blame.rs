//! A server's failure is the server's, and is never charged to an article.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use instep::protocol::{HOUR, MINUTE};

use super::{says, shared_group};
use crate::pair::Pair;
use crate::support::{Answer, Article, Author, Port, PretendClock, ScriptedPeer, eventually, profiles};

#[test]
fn a_peer_that_serves_no_article_is_failing_in_its_own_words_and_costs_none() {
    for refusal in ["482 quota used up", "502 no access", "480 who are you"] {
        let mut pair = Pair::start();
        let posts = Author::new(1).posts(&shared_group(&pair), 0..20);
        pair.bob.load(&posts);
        let _bob = pair.break_bob("ARTICLE", move || says(refusal));

        for _ in 0..9 {
            let report = pair.engine.failing_sync();
            assert!(report.peer("bob").error.as_ref().unwrap().contains(refusal), "{report:?}");
            assert!(report.peer("bob").refused.is_empty(), "{report:?}");
        }
        assert!(pair.engine.run(&["status"]).stdout.contains(refusal));
        pair.bob.backdate_arrivals(3);
        pair.mend_bob();

        assert_eq!(pair.engine.sync().peer("bob").accepted, 20);
    }
}

#[test]
fn a_quota_that_runs_out_in_mid_pull_is_the_peers_failure_each_day() {
    let mut pair = Pair::start();
    let posts = Author::new(1).posts(&shared_group(&pair), 0..20);
    pair.bob.load(&posts);
    let served = Arc::new(AtomicUsize::new(0));
    let _bob = pair.break_bob("ARTICLE", {
        let served = served.clone();
        move || if served.fetch_add(1, Ordering::SeqCst) < 5 { Answer::Relay } else { says("502 quota") }
    });

    for day in 1..=3 {
        assert!(pair.engine.failing_sync().peer("bob").refused.is_empty());
        assert_eq!(pair.home.count(&posts), 5 * day);
        served.store(0, Ordering::SeqCst);
    }

    pair.engine.sync();
    pair.home.assert_has(&posts);
}

#[test]
fn a_peer_that_takes_no_article_is_failing_and_costs_none() {
    for verb in ["TAKETHIS", "IHAVE"] {
        let mut pair = Pair::start();
        let posts = Author::new(1).posts(&shared_group(&pair), 0..20);
        pair.home.load(&posts);
        let _bob =
            pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| match request.verb() {
                "MODE" if verb == "IHAVE" => says("500 unknown command"),
                asked if asked == verb => says("403 spool is full"),
                _ => Answer::Relay,
            }));

        for _ in 0..9 {
            let report = pair.engine.failing_sync();
            assert!(report.peer("bob").error.as_ref().unwrap().contains("403 spool is full"), "{report:?}");
            assert_eq!(report.peer("bob").backlog, 20);
        }
        pair.mend_bob();

        assert_eq!(pair.engine.sync().peer("bob").sent, 20);
    }
}

#[test]
fn a_lone_article_at_which_the_peer_fails_delays_no_new_one() {
    let mut pair = Pair::start();
    let group = shared_group(&pair);
    let [lone, new] = ["Lone", "New"].map(|text| Author::new(1).post(&group, text));
    let id = lone.id.clone();
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| {
        if request.verb() == "TAKETHIS" && request.argument() == id { Answer::Close } else { Answer::Relay }
    }));
    let engine = pair.engine.in_process(PretendClock::new());
    pair.home.load([&lone]);
    engine.until("bob counts as failing", || engine.status("bob").last_error.is_some());

    engine.clock.advance(1);
    pair.home.load([&new]);

    engine.until("the new post has crossed during the back-off", || pair.bob.has(&new));
    engine.clock.advance(30);
    engine.until("the lone one is set aside", || {
        engine.status("bob").declined_by_peer.contains_key("set_aside")
    });
    engine.until("bob is sound", || engine.status("bob").last_error.is_none());
}

/// Gives bob a post whose group he does not show.
fn post_without_manifest(pair: &mut Pair) -> (ScriptedPeer, [Article; 2]) {
    let group = Author::new(0).group("late").sign();
    let (post, hidden) = (Author::new(1).post(&group, "Early"), group.id.clone());
    pair.bob.load([&group, &post]);
    let bob =
        pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| match request.verb() {
            "XUN-MANIFESTS" => Answer::Raw(Box::new(&b"296 1\r\n411 none\r\n"[..])),
            "ARTICLE" if request.argument() == hidden => says("430 none"),
            _ => Answer::Relay,
        }));
    (bob, [group, post])
}

#[test]
fn a_post_that_waits_for_its_manifest_outlasts_any_number_of_syncs() {
    let mut pair = Pair::start();
    let (_bob, [group, post]) = post_without_manifest(&mut pair);
    for _ in 0..12 {
        assert!(pair.engine.sync().peer("bob").refused_for("deferred") > 0);
    }
    pair.bob.backdate_arrivals(3);

    pair.home.load([&group]);
    pair.engine.sync();

    pair.home.assert_has([&post]);
}

#[test]
fn a_post_that_home_has_given_up_on_arrives_with_its_manifest() {
    let mut pair = Pair::start();
    let (_bob, [group, post]) = post_without_manifest(&mut pair);
    let carol = pair.add_peer("carol");
    // A node says 439 in place of 431 once a group has been missing for a quarter of an hour.
    let home = ScriptedPeer::new(pair.home.address(), |request, server| match request.verb() {
        "TAKETHIS" => says(&server.send(request).status.replace("431", "439")),
        _ => Answer::Relay,
    });
    pair.engine.set("home.address", home.address().to_string());
    assert_eq!(pair.engine.sync().peer("bob").refused_for("rejected"), 1);
    pair.bob.backdate_arrivals(3);

    carol.load([&group]);
    pair.engine.sync();

    pair.home.assert_has([&post]);
}

#[test]
fn a_real_node_keeps_what_it_pushes_while_home_cannot_write() {
    let nowhere = Port::reserve();
    let pair = Pair::start_with(|pair| {
        // The engine cannot reach bob, so only his own feed can bring the posts.
        pair.engine.listen().peer(pair.bob.as_peer().at(nowhere.address()).passive());
        pair.bob.peer(pair.engine.as_peer().set("pull", ""));
    });
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    let group = Author::new(0).chat_group("chat").sign();
    pair.bob.post(&group);
    eventually("the group is home", || pair.home.has(&group));
    let posts = Author::new(1).posts(&group, 0..21);

    pair.home.set_writable(false);
    posts[..20].iter().for_each(|post| pair.bob.post(post));

    let deferred = [("direction", "in"), ("outcome", "deferred")];
    eventually("each has been put off", || {
        // The node's feed sleeps for 30 s if an article comes while it runs, unless another follows.
        pair.bob.post(&Author::new(2).post(&group, &format!("{:?}", std::time::Instant::now())));
        daemon.metrics().get("instep_articles_total", &deferred) >= Some(20.0)
    });
    assert_eq!(daemon.metrics().get("instep_home_up", &[]), Some(0.0));
    assert!(pair.engine.run(&["status"]).stdout.contains("home cannot store articles"));

    pair.home.set_writable(true);
    pair.bob.sql("UPDATE peer_queue SET not_before = 0");
    pair.bob.post(&posts[20]);
    eventually("all are home", || pair.home.count(&posts) == posts.len());
    daemon.wait_for_metric("instep_home_up", &[], |up| up == 1.0);
    assert_eq!(daemon.stderr().matches("home cannot store articles").count(), 1);
}

#[test]
fn a_push_is_put_off_while_homes_database_is_locked() {
    let pair = Pair::start_with(|pair| {
        pair.engine.take_calls();
    });
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    let (profile, mut peer) = (Author::new(1).profile().sign(), pair.engine.client());

    let lock = pair.home.lock_database();
    assert_eq!(peer.push(&profile), 431);
    assert_eq!(daemon.metrics().get("instep_home_up", &[]), Some(0.0));

    drop(lock);
    assert_eq!(peer.push(&profile), 239);
    daemon.wait_for_metric("instep_home_up", &[], |up| up == 1.0);
}

#[test]
fn a_pull_backs_off_while_home_cannot_write() {
    let mut pair = Pair::start();
    let posts = Author::new(1).posts(&shared_group(&pair), 0..50);
    pair.bob.load(&posts);
    let link = pair.watch_bob();
    pair.home.set_writable(false);
    let engine = pair.engine.in_process(PretendClock::new());
    engine.clock.advance(2 * HOUR);

    engine.until("home counts as failing", || !engine.is_ready() && link.commands.count("ARTICLE") > 0);

    for _ in 0..6 * 60 {
        engine.clock.advance(MINUTE);
        engine.wait_until_idle("bob");
    }
    let downloads = link.commands.count("ARTICLE") / posts.len();
    assert!((2..=20).contains(&downloads), "{downloads} in six hours");
    assert_eq!(engine.status("bob").last_error, None, "bob is not to blame");

    pair.home.set_writable(true);
    // The first write that succeeds ends the wait, although the clock has hardly moved.
    pair.home.load(&profiles(0..1));
    engine.undisturbed_until("all are home", || pair.home.count(&posts) == posts.len());
}

#[test]
fn an_article_at_which_home_fails_is_set_aside_while_others_get_through() {
    let mut pair = Pair::start();
    let posts = Author::new(1).posts(&shared_group(&pair), 0..10);
    pair.bob.load(&posts);
    let (id, is_broken) = (posts[3].id.clone(), Arc::new(AtomicBool::new(true)));
    let home = ScriptedPeer::new(pair.home.address(), {
        let is_broken = is_broken.clone();
        move |request, _| match request.verb() {
            "TAKETHIS" if request.argument() == id && is_broken.load(Ordering::SeqCst) => Answer::Close,
            _ => Answer::Relay,
        }
    });
    pair.engine.set("home.address", home.address().to_string());

    for _ in 0..10 {
        assert_eq!(pair.engine.sync().peer("bob").refused_for("set_aside"), 1);
    }
    assert_eq!(pair.home.count(&posts), 9);

    is_broken.store(false, Ordering::SeqCst);
    assert_eq!(pair.engine.sync().peer("bob").accepted, 1);
}
