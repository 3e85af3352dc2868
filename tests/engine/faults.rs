//! A peer that misbehaves gets an error with its name, and nothing is lost once it recovers.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use crate::pair::Pair;
use crate::support::{Answer, Author, Peer, Reply, Request, ScriptedPeer, eventually, profiles};

/// Runs one pass against a peer that follows `script`, which must fail with `error`, and one against the
/// sound peer.
fn survives(error: &str, script: impl Fn(&Request) -> Answer + Send + Sync + 'static) {
    let mut pair = Pair::start();
    let group = Author::new(0).group("chat").sign();
    let (posts, manifests) = (Author::new(1).posts(&group, 0..100), profiles(0..20));
    pair.bob.load([&group].into_iter().chain(&posts).chain(&manifests));
    // Beyond the overlap between pulls, so that a cursor that moved on would lose the posts for good.
    pair.bob.backdate_arrivals(3);
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| script(request)));
    pair.engine.set("limits.timeout_seconds", 5);

    let report = pair.engine.failing_sync();

    report.output.assert_says(error);
    let logged: Vec<_> = report.output.stderr.lines().filter(|line| line.contains("WARN")).collect();
    assert!(matches!(logged[..], [line] if line.contains("bob") && line.len() < 250), "{logged:?}");

    pair.mend_bob();
    pair.engine.set("limits.timeout_seconds", 60).sync();

    pair.home.assert_has(&posts);
    pair.assert_in_step();
}

fn survives_answer_to(verb: &'static str, error: &str, answer: fn(&Request) -> Answer) {
    survives(error, move |request| if request.verb() == verb { answer(request) } else { Answer::Relay });
}

/// These octets again and again, with a pause before each time.
struct Endless(&'static [u8], Duration);

impl Read for Endless {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        thread::sleep(self.1);
        io::Write::write(&mut buffer, self.0)
    }
}

fn endless_block(status: &'static [u8]) -> Answer {
    Answer::Raw(Box::new(status.chain(Endless(b"one line after the other, without end\r\n", Duration::ZERO))))
}

/// The bounds of each range in a request.
fn ranges(request: &Request) -> Vec<(String, String)> {
    let text = String::from_utf8_lossy(request.block.as_deref().unwrap());
    text.lines()
        .map(|line| line.split(' ').map(str::to_owned))
        .map(|mut w| (w.next().unwrap(), w.next().unwrap()))
        .collect()
}

/// A claim of `count` items that matches no set.
fn differing(lo: &str, hi: &str, count: u32) -> String {
    format!("{lo} {hi} F {:032} {count}\r\n", 0)
}

/// The key after `key`, where that is found by changing the last digits.
fn after(key: &str) -> String {
    format!("{}{:08x}", &key[..56], u32::from_str_radix(&key[56..], 16).unwrap().saturating_add(1))
}

#[test]
fn a_malformed_reconciliation_answer() {
    survives_answer_to("XUN-RECONCILE", "malformed", |_| {
        Answer::Reply(Reply::block("295 reconcile", "not a range\r\n"))
    });
}

#[test]
fn ranges_that_were_not_asked_about() {
    survives_answer_to("XUN-RECONCILE", "ranges asked about", |_| {
        Answer::Reply(Reply::block("295 reconcile", format!("{:064} end =\r\n", 1)))
    });
}

/// Claims a difference in the first `branches` ranges of a request, until their bounds share `narrowest` digits.
fn narrowing(request: &Request, branches: usize, narrowest: usize) -> Answer {
    let line = |(at, (lo, hi)): (usize, &(String, String))| {
        let shared_digits = lo.bytes().zip(hi.bytes()).take_while(|(lo, hi)| lo == hi).count();
        if at < branches && shared_digits < narrowest && after(lo) != *lo {
            format!("{lo} {} =\r\n{}", after(lo), differing(&after(lo), hi, 10_000_000))
        } else {
            format!("{lo} {hi} =\r\n")
        }
    };
    Answer::Reply(Reply::block(
        "295 reconcile",
        ranges(request).iter().enumerate().map(line).collect::<String>(),
    ))
}

#[test]
fn an_exchange_that_goes_ever_deeper() {
    survives_answer_to("XUN-RECONCILE", "does not converge", |request| narrowing(request, 1, 54));
}

#[test]
fn an_exchange_that_goes_ever_wider() {
    survives_answer_to("XUN-RECONCILE", "does not converge", |request| narrowing(request, 4, 30));
}

#[test]
fn posts_arrive_although_reconciling_fails() {
    let mut pair = Pair::start();
    let group = Author::new(0).group("chat").sign();
    let post = Author::new(1).post(&group, "Hello");
    pair.bob.load([&group, &post]);
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), |request, _| match request.verb() {
        "XUN-RECONCILE" => Answer::Reply(Reply::line("503 out of order")),
        _ => Answer::Relay,
    }));

    pair.engine.failing_sync();

    pair.home.assert_has([&post]);
}

#[test]
fn an_endless_line() {
    survives_answer_to("NEWNEWS", "limit of 262144", |_| {
        Answer::Raw(Box::new(b"230 list follows\r\n".chain(io::repeat(b'x'))))
    });
}

#[test]
fn an_endless_status_line_is_not_held_against_the_article() {
    survives_answer_to("ARTICLE", "closed", |_| Answer::Raw(Box::new(io::repeat(b'x'))));
}

#[test]
fn an_endless_block() {
    survives_answer_to("XUN-RECONCILE", "limit of 8388608", |_| endless_block(b"295 reconcile\r\n"));
}

#[test]
fn silence() {
    survives_answer_to("NEWNEWS", "deadline", |_| Answer::Silence);
}

#[test]
fn dripping() {
    survives_answer_to("ARTICLE", "deadline", |request| {
        let status = io::Cursor::new(format!("220 0 {}\r\n", request.argument()));
        Answer::Raw(Box::new(status.chain(Endless(b"x\r\n", Duration::from_millis(100)))))
    });
}

#[test]
fn a_peer_that_hangs_up_on_all_further_articles() {
    let requests = AtomicUsize::new(0);

    survives("closed", move |request| {
        let too_many = request.verb() == "ARTICLE" && requests.fetch_add(1, Ordering::SeqCst) >= 60;
        if too_many { Answer::Close } else { Answer::Relay }
    });
}

#[test]
fn a_peer_that_greets_and_goes_silent_holds_up_nobody_and_is_dialled_anew() {
    let mut pair = Pair::start();
    let carol = pair.add_peer("carol");
    let manifests = profiles(0..20);
    pair.bob.load(&manifests[..10]);
    carol.load(&manifests[10..]);
    let requests = AtomicUsize::new(0);
    // A silenced connection never answers again, so only a new one can bring bob's manifests.
    let bob = ScriptedPeer::new(pair.bob.address(), move |_, _| {
        if requests.fetch_add(1, Ordering::SeqCst) < 2 { Answer::Silence } else { Answer::Relay }
    });
    // With no offers, each of the two daemons meets the silence in its first pass.
    pair.engine.peer(pair.bob.as_peer().at(bob.address()).set("groups", ""));

    let daemon = pair.engine.set("limits.timeout_seconds", 600).daemon();
    eventually("bob has been asked", || bob.commands.count("CAPABILITIES") == 1);
    eventually("carol's manifests are home", || pair.home.count(&manifests) == 10);
    assert_eq!(daemon.metrics().get("instep_peer_errors_total", &[]), Some(0.0));
    daemon.terminate().success();

    let daemon = pair.engine.set("limits.timeout_seconds", 3).daemon();
    daemon.wait_for_metric("instep_peer_errors_total", &[("kind", "timeout")], |errors| errors > 0.0);
    eventually("bob's manifests are home", || pair.home.count(&manifests) == 20);
}

#[test]
fn a_peer_that_closes_after_every_50_of_500_answers() {
    let mut pair = Pair::start();
    pair.bob.load(&profiles(0..500));
    let requests = AtomicUsize::new(0);
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| {
        let closes = request.verb() == "ARTICLE" && requests.fetch_add(1, Ordering::SeqCst) % 51 == 50;
        if closes { Answer::Close } else { Answer::Relay }
    }));

    let report = pair.engine.sync();

    assert_eq!((report.peer("bob").accepted, report.peer("bob").refused.len()), (500, 0));
    pair.assert_in_step();
}

#[test]
fn a_ten_megabyte_article_is_cut_off_and_not_asked_for_again() {
    let mut pair = Pair::start();
    let manifests = profiles(0..10);
    pair.bob.load(&manifests);
    pair.bob.overwrite(&manifests[4], "a line of twenty o\r\n".repeat(1 << 19).as_bytes());
    let link = pair.watch_bob();

    let report = pair.engine.sync();

    assert_eq!((report.peer("bob").accepted, report.peer("bob").refused_for("size")), (9, 1));
    assert_eq!(report.output.stderr.matches("limit of 66560 bytes").count(), 1);
    link.commands.clear();
    pair.engine.sync();
    assert_eq!(link.commands.count("ARTICLE"), 0);
}

#[test]
fn replies_that_have_slipped_are_not_held_against_the_articles() {
    let mut pair = Pair::start();
    pair.bob.load(&profiles(0..10));
    let requests = AtomicUsize::new(0);
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, server| {
        if request.verb() != "ARTICLE" || requests.fetch_add(1, Ordering::SeqCst) != 3 {
            return Answer::Relay;
        }
        let one_too_many = [b"500\r\n".to_vec(), server.send(request).to_bytes()].concat();
        Answer::Raw(Box::new(io::Cursor::new(one_too_many)))
    }));

    pair.engine.sync();

    pair.assert_in_step();
}

#[test]
fn a_question_about_one_article_that_ends_the_connection_holds_up_no_offer() {
    let mut pair = Pair::start();
    let manifests = profiles(0..10);
    pair.home.load(&manifests);
    let id = manifests[4].id.clone();
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| {
        if request.argument() == id { Answer::Close } else { Answer::Relay }
    }));

    let report = pair.engine.sync();

    assert_eq!((pair.bob.count(&manifests), report.peer("bob").backlog), (9, 0));
}

#[test]
fn a_reader_fills_an_empty_home_across_the_limit_of_64_rounds() {
    let mut pair = Pair::start();
    pair.bob.load(&profiles(0..300));
    // Bob claims 1,000 items in each of 256 ranges, so that each range gets a round of its own.
    let bound = |n: u32| if n == 256 { "end".to_owned() } else { format!("{n:02x}{:062}", 0) };
    let bob = ScriptedPeer::new(pair.bob.address(), move |request, _| {
        if request.verb() != "XUN-RECONCILE" || ranges(request) != [(bound(0), bound(256))] {
            return Answer::Relay;
        }
        let claims: String = (0..256).map(|n| differing(&bound(n), &bound(n + 1), 1000)).collect();
        Answer::Reply(Reply::block("295 reconcile", claims))
    });
    pair.bob.backdate_arrivals(200);

    let report = pair.engine.peer(pair.bob.as_peer().at(bob.address()).without("key")).sync();

    assert!(!report.peer("bob").logged_in);
    assert_eq!(bob.commands.count("XUN-RECONCILE"), 257);
    pair.assert_in_step();
}

#[test]
fn articles_for_which_the_ledger_has_no_room_are_listed_again_and_none_is_lost() {
    let mut pair = Pair::start();
    let (author, group) = (Author::new(1), Author::new(1).group("talk").sign());
    let posts = author.posts(&group, 0..1500);
    pair.home.load([&group]);
    pair.bob.load([&group].into_iter().chain(&posts));
    let failing = ScriptedPeer::new(pair.bob.address(), |request, _| match request.verb() {
        "ARTICLE" => Answer::Reply(Reply::line("403 not now")),
        _ => Answer::Relay,
    });
    pair.engine.set("limits.remembered", 100).peer(pair.bob.as_peer().at(failing.address()));

    let report = pair.engine.failing_sync();
    assert!(report.peer("bob").error.as_ref().unwrap().contains("limits.remembered"), "{report:?}");
    pair.engine.peer(pair.bob.as_peer()).sync();

    pair.home.assert_has(&posts);
}

#[test]
fn silent_peers_who_hold_all_the_memory_do_not_stop_another() {
    let mut pair = Pair::start();
    let (author, group) = (Author::new(1), Author::new(1).chat_group("chat").sign());
    pair.home.load([&group]);
    pair.bob.load([&group]);
    let silent = ScriptedPeer::new(pair.bob.address(), |request, _| match request.verb() {
        "NEWNEWS" => {
            let ids = (0..500).map(|_| format!("<{}@nowhere.test>\r\n", rand::random::<u64>()));
            Answer::Reply(Reply::block("230 list follows", ids.collect::<String>()))
        }
        "ARTICLE" => Answer::Silence,
        _ => Answer::Relay,
    });
    for number in 0..30 {
        pair.engine.peer(Peer::new(&format!("silent{number}"), silent.address()).set("groups", ""));
    }
    let daemon = pair.engine.set("limits.memory", "16 MiB").set("limits.timeout_seconds", 600).daemon();
    eventually("every silent peer has been asked", || silent.commands.count("ARTICLE") >= 30);
    daemon.wait_for_metric("instep_memory_drawn_bytes", &[("share", "transfers")], |bytes| bytes > 8e6);

    let post = author.post(&group, "Anybody there?");
    pair.home.post(&post);

    eventually("bob has the post", || pair.bob.has(&post));
}
