//! `kill -9` at random moments, while the engine pulls from one peer and another pushes to it.

use std::thread;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Source, assert_undamaged, embedded, manifests, start};
use crate::pair::Pair;
use crate::support::{Author, Client, Daemon, Engine, Pusher, draw, eventually, profiles, seed};

const KILLS: u32 = 50;

fn kill_in_mid_sync(engine: &Engine, daemon: Daemon, pusher: &mut Pusher) {
    let sync = engine.spawn(&["sync"]);
    pusher.push_until(|| daemon.kill());
    drop(sync);
}

/// The recovery from one crash must survive the next.
fn kill_while_starting(engine: &Engine) {
    let _starting = engine.spawn(&["run"]);
    thread::sleep(Duration::from_millis(draw(0..60)));
}

#[test]
fn an_embedded_store_keeps_all_that_it_acknowledged() {
    let (mut source, mut engine) = (Source::start(), embedded());
    let mut pusher = Pusher::to(engine.peer(source.as_peer()));

    for round in 0..KILLS {
        // Of each 24, a third can only be pulled, a third only pushed, and a third may come either way.
        let fresh = manifests(round * 24..(round + 1) * 24);
        source.load(&fresh[..16]);
        pusher.waiting.extend_from_slice(&fresh[8..]);
        kill_while_starting(&engine);
        kill_in_mid_sync(&engine, start(&engine), &mut pusher);
    }

    let daemon = start(&engine);
    pusher.assert_nothing_lost();
    pusher.finish();
    engine.sync();
    source.load(&pusher.acknowledged);
    assert_eq!(Client::connect(engine.address()).items(), source.client().items());
    assert_eq!(source.client().items().len(), KILLS as usize * 24);
    assert_undamaged(&daemon);
}

#[test]
fn beside_a_server_all_that_was_acknowledged_reaches_home_and_the_other_peer() {
    let mut pair = Pair::start();
    let mut pusher = Pusher::to(&mut pair.engine);
    let author = Author::new(u32::MAX);
    let group = author.chat_group("chat").sign();
    pair.home.load([&group]);
    pair.bob.load([&group]);

    for round in 0..KILLS {
        let fresh = profiles(round * 9..(round + 1) * 9);
        pair.bob.load(&fresh[..6]);
        pusher.waiting.extend_from_slice(&fresh[3..]);
        // No reconciliation makes up for a post, so these reach bob only if the backlog survives.
        pusher.waiting.extend(author.posts(&group, round * 4..(round + 1) * 4));
        kill_while_starting(&pair.engine);
        kill_in_mid_sync(&pair.engine, start(&pair.engine), &mut pusher);
    }

    pair.home.assert_has(&pusher.acknowledged);
    let daemon = start(&pair.engine);
    pusher.finish();
    pair.engine.sync();
    eventually("bob has it all", || pair.bob.count(&pusher.acknowledged) == pusher.acknowledged.len());
    pair.assert_in_step();
    assert_eq!(pair.home.client().items().len(), KILLS as usize * 9);
    assert_undamaged(&daemon);
}

/// Each opening writes a snapshot, and a kill may strike at any point of that.
#[test]
fn no_kill_during_a_start_sets_the_store_aside() {
    let kills = std::env::var("INSTEP_KILLS").map_or(200, |kills| kills.parse().expect("a number of kills"));
    let mut engine = embedded();
    let mut pusher = Pusher::to(&mut engine);
    let mut rng = StdRng::seed_from_u64(seed());
    for round in 0..kills / 50 {
        pusher.waiting = manifests(round * 2..(round + 1) * 2);
        let daemon = start(&engine);
        pusher.push_until(|| daemon.kill());
        // The kills are spread over the time that a start takes on this machine, under its present load.
        let began = Instant::now();
        engine.run(&["status"]).success();
        let start_up = began.elapsed();
        for _ in 1..50 {
            let _starting = engine.spawn(&["run"]);
            thread::sleep(start_up.mul_f64(rng.random()));
        }
    }

    let daemon = start(&engine);
    assert_undamaged(&daemon);
    pusher.assert_nothing_lost();
}
