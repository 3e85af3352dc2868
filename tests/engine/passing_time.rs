//! What takes days, on a pretend clock against real nodes: retries, long absences and clocks that jump.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use instep::nntp::{format_time, parse_time};
use instep::protocol::{DAY, HOUR, MINUTE, Timestamp};
use instep::store::Direction;
use parking_lot::RwLock;

use crate::pair::Pair;
use crate::support::{
    Answer, Article, Author, Chain, InProcess, Node, PretendClock, Reply, Request, ScriptedPeer, profiles,
};

fn start(pair: &Pair) -> InProcess {
    let engine = pair.engine.in_process(PretendClock::new());
    engine.until_pulled("bob");
    engine
}

fn errors(engine: &InProcess) -> u64 {
    engine.peer("bob").metrics.errors.values().map(|counter| counter.get()).sum()
}

/// Moves the clock from each try of an article to the next, ten times at most, and returns the waits.
fn waits_between_tries(engine: &InProcess, direction: Direction, article: &Article) -> Vec<Timestamp> {
    let mut waits = Vec::new();
    loop {
        let tried_now =
            || engine.entry("bob", direction, article).filter(|e| e.tried() == Some(engine.clock.now()));
        engine.until("it has been tried", || tried_now().is_some() && engine.status("bob").state == "idle");
        let Some(due) = tried_now().unwrap().due().filter(|_| waits.len() < 10) else { return waits };
        waits.push(due - engine.clock.now());
        engine.clock.set(due);
    }
}

/// Of ten manifests, bob answers `verb` for one as `answer` says. Returns the waits and the last reason.
fn one_of_ten(
    direction: Direction,
    verb: &'static str,
    answer: fn(&Request) -> Answer,
) -> (Vec<Timestamp>, &'static str) {
    let mut pair = Pair::start();
    let manifests = profiles(0..10);
    let (from, id) =
        (if direction == Direction::In { &pair.bob } else { &pair.home }, manifests[4].id.clone());
    from.load(&manifests);
    let bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| {
        if request.verb() == verb && request.argument() == id { answer(request) } else { Answer::Relay }
    }));
    let engine = start(&pair);
    let to = if direction == Direction::In { &pair.home } else { &pair.bob };
    engine.until("the other nine have crossed", || to.count(&manifests) == 9);

    let waits = waits_between_tries(&engine, direction, &manifests[4]);

    let asked = bob.commands.arguments(verb).iter().filter(|id| **id == manifests[4].id).count();
    assert!((1..=3).contains(&(asked / (waits.len() + 1))), "{asked} for {waits:?}");
    assert_eq!((engine.status("bob").missing, errors(&engine)), (0, 0));
    (waits, engine.entry("bob", direction, &manifests[4]).unwrap().reason().label())
}

fn echo(code: u16, request: &Request) -> Answer {
    Answer::Reply(Reply::line(format!("{code} {}", request.argument())))
}

#[test]
fn endless_431s_are_retried_at_growing_intervals_and_then_at_a_slow_pace() {
    let waits = [[30, 120, 480, 1920, 7680], [6 * HOUR; 5]].concat();
    assert_eq!(one_of_ten(Direction::Out, "TAKETHIS", |request| echo(431, request)), (waits, "deferred"));
}

#[test]
fn a_bare_439_is_retried_at_growing_intervals_and_then_no_more() {
    let waits = (0..7).map(|n| (10 * MINUTE) << (2 * n)).collect();
    assert_eq!(one_of_ten(Direction::Out, "TAKETHIS", |request| echo(439, request)), (waits, "rejected"));
}

fn is_set_aside_in_either_direction(answer: fn(&Request) -> Answer) {
    let waits = [&[600, 2400, 9600, 38_400][..], &[DAY; 6]].concat();
    for (direction, verb) in [(Direction::Out, "TAKETHIS"), (Direction::In, "ARTICLE")] {
        assert_eq!(one_of_ten(direction, verb, answer), (waits.clone(), "set_aside"));
    }
}

#[test]
fn a_bare_500_affects_one_article_of_ten() {
    is_set_aside_in_either_direction(|_| Answer::Reply(Reply::line("500")));
}

#[test]
fn an_article_that_ends_connections_is_set_aside_in_either_direction() {
    is_set_aside_in_either_direction(|_| Answer::Close);
}

#[test]
fn a_date_in_the_future_is_tried_again_until_it_has_come() {
    let pair = Pair::start();
    let manifest = Author::new(0).profile().sign();
    pair.bob.load([&manifest]);
    let clock = PretendClock::new();
    clock.advance(-5 * HOUR);
    let engine = pair.engine.in_process(clock);
    engine.until_pulled("bob");

    for wait in [HOUR, 4 * HOUR] {
        let due = || engine.entry("bob", Direction::In, &manifest).and_then(|entry| entry.due());
        engine.until("it waits", || due() == Some(engine.clock.now() + wait));
        engine.clock.advance(wait);
    }

    engine.until("it is home", || pair.home.has(&manifest));
}

#[test]
fn an_article_ahead_of_homes_ripe_manifest_is_tried_again() {
    let mut pair = Pair::start_with(|pair| {
        pair.home.require_ripening();
        pair.bob.require_ripening();
    });
    let author = Author::new(0);
    let chain = Chain::of(&author);
    let (old, new, profile) =
        (chain.manifest(1), chain.manifest(2), chain.claiming(2, author.profile().sign()));
    pair.home.load([&old]);
    pair.bob.load([&new, &profile]);
    let withheld = new.id.clone();
    let _bob =
        pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| match request.verb() {
            "XUN-MANIFESTS" => Answer::Raw(Box::new(&b"296 1\r\n411 none\r\n"[..])),
            "ARTICLE" if request.argument() == withheld => Answer::Reply(Reply::line("430 none")),
            _ => Answer::Relay,
        }));
    let engine = start(&pair);
    let due = engine.entry("bob", Direction::In, &profile).unwrap().due().unwrap();

    pair.home.load([&new]);
    engine.clock.set(due);

    engine.until("it is home", || pair.home.has(&profile));
}

#[test]
fn a_peer_that_is_down_for_ten_days_gets_everything_after_a_reconciliation() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    pair.engine.set("limits.backlog", 50);
    let engine = start(&pair);
    let gone_at = engine.clock.now();
    link.cut();

    let mut waits = Vec::new();
    engine.clock.advance(2 * HOUR);
    while engine.clock.now() < gone_at + 10 * DAY {
        let retry = || engine.status("bob").next_pull.filter(|&at| at > engine.clock.now());
        engine.until("a dial has failed", || retry().is_some());
        waits.push(retry().unwrap() - engine.clock.now());
        engine.clock.advance(if waits.len() < 20 { waits[waits.len() - 1] } else { DAY });
    }
    assert!(waits[0] <= 5 && waits.iter().all(|&wait| wait <= HOUR), "{waits:?}");
    assert!(waits[10..].iter().all(|&wait| wait >= HOUR / 2) && waits[10..].windows(2).any(|w| w[0] != w[1]));
    let group = Author::new(0).chat_group("chat").sign();
    let (posts, manifests) = (Author::new(1).posts(&group, 0..100), profiles(0..100));
    pair.home.load([&group].into_iter().chain(&posts));
    engine.until("the posts are queued", || engine.status("bob").backlog == 101);
    pair.home.load(&manifests);
    engine.until("the manifests have given way", || engine.peer("bob").metrics.dropped.get() == 100);
    assert_eq!(engine.status("bob").backlog, 101);

    link.heal();
    link.commands.clear();
    engine.peer("bob").shows_life();

    engine.until("the posts have crossed", || pair.bob.count(&posts) == posts.len());
    assert!(link.commands.position("XUN-RECONCILE") < link.commands.position("CHECK"));
    assert_eq!(engine.status("bob").last_reconciliation, Some(engine.clock.now()));
    engine.until("the manifests have crossed", || {
        engine.clock.advance(MINUTE);
        pair.bob.count(&manifests) == manifests.len()
    });
    assert_eq!((engine.logged("is failing"), engine.logged("working again")), (1, 1));
}

#[test]
fn a_dead_peers_backlog_outlives_a_wrong_clock_but_not_its_retention() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    let engine = start(&pair);
    link.cut();
    let group = Author::new(0).chat_group("chat").sign();
    pair.home.load([&group, &Author::new(1).post(&group, "Hello")]);
    engine.until("both are queued", || engine.status("bob").backlog == 2);
    let move_clock = |days| {
        engine.clock.advance(days * DAY);
        let pruned = || engine.handles().context.store.get::<Timestamp>("pruned").unwrap();
        engine.until("the store is tidied", || pruned() == Some(engine.clock.now()));
        engine.status("bob").backlog
    };

    assert_eq!([1000, -1000, 88, 1, 10, 1].map(move_clock), [2, 2, 2, 2, 2, 0]);
    assert_eq!(engine.peer("bob").metrics.dropped.get(), 2);
}

#[test]
fn what_expired_only_by_our_wrong_clock_is_fetched_once_that_is_set_right() {
    let pair = Pair::start();
    let engine = start(&pair);
    let manifests = profiles(0..5);
    pair.bob.load(&manifests);
    engine.clock.advance(1000 * DAY);
    engine.until_pulled("bob");
    assert_eq!(engine.status("bob").declined["expired"], 5);

    engine.clock.advance(-1000 * DAY);

    engine.until("they are home", || pair.home.count(&manifests) == 5);
}

#[test]
fn offers_queued_under_a_wrong_clock_go_out_once_that_is_set_right() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    let engine = start(&pair);
    link.cut();
    engine.clock.advance(30 * DAY);
    let group = Author::new(0).group("chat").sign();
    let post = Author::new(1).post(&group, "Hello");
    pair.home.load([&group, &post]);
    engine.until("both are queued", || engine.status("bob").backlog == 2 && errors(&engine) > 0);

    engine.clock.advance(-30 * DAY);
    link.heal();

    engine.until("the post has crossed", || pair.bob.has(&post));
}

#[test]
fn a_peers_clock_that_is_set_back_hides_nothing() {
    let mut pair = Pair::start();
    let offset = Arc::new(AtomicI64::new(0));
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), {
        let offset = offset.clone();
        move |request, server| {
            if request.verb() != "DATE" {
                return Answer::Relay;
            }
            let time =
                parse_time(&server.send(request).status[4..18]).unwrap() + offset.load(Ordering::SeqCst);
            Answer::Reply(Reply::line(format!("111 {}", format_time(time, ""))))
        }
    }));
    let engine = start(&pair);
    let group = Author::new(0).group("chat").sign();
    let post = Author::new(1).post(&group, "Stamped before the cursor");
    pair.bob.load([&group, &post]);
    pair.bob.backdate_arrivals(3);
    offset.store(2 * HOUR - 3 * DAY, Ordering::SeqCst);

    engine.clock.advance(2 * HOUR);
    engine.until_pulled("bob");

    pair.home.assert_has([&post]);
    assert_eq!(engine.peer("bob").metrics.reconciliations["clock_jump"].get(), 1);
}

#[test]
fn a_peer_actor_that_panics_comes_back_while_another_carries_on() {
    let mut pair = Pair::start();
    let carol = pair.add_peer("carol");
    let manifests = profiles(0..20);
    pair.bob.load(&manifests[..10]);
    carol.load(&manifests[10..]);
    // Both passes are held at their first article, so that the next to read the clock is the one let go.
    let gates = [(); 2].map(|()| Arc::new((RwLock::new(()), AtomicBool::new(false))));
    let [bobs_gate, carols_gate] = gates.each_ref().map(|gate| gate.0.write());
    let held = |node: &Node, gate: Arc<(RwLock<()>, AtomicBool)>| {
        ScriptedPeer::new(node.address(), move |request, _| {
            if request.verb() == "ARTICLE" {
                gate.1.store(true, Ordering::SeqCst);
                drop(gate.0.read());
            }
            Answer::Relay
        })
    };
    let _bob = pair.script_bob(held(&pair.bob, gates[0].clone()));
    let scripted_carol = held(&carol, gates[1].clone());
    pair.engine.peer(carol.as_peer().at(scripted_carol.address()));
    let engine = pair.engine.in_process_at_rest(PretendClock::new());
    engine.handles().peers.wake();
    engine
        .undisturbed_until("both are in mid-pass", || gates.iter().all(|gate| gate.1.load(Ordering::SeqCst)));
    let restarts = engine.handles().context.metrics.actor_restarts.with_label_values(&["peer"]);

    engine.clock.panic_once();
    drop(bobs_gate);
    engine.undisturbed_until("bob's actor is restarted", || restarts.get() == 1);
    drop(carols_gate);

    engine.until_pulled("carol");
    engine.until_pulled("bob");
    pair.home.assert_has(&manifests);
    assert_eq!((restarts.get(), scripted_carol.commands.count("ARTICLE")), (1, 10));
}
