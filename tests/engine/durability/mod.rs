//! Our own machine fails. `docs/reliability.md` states what is promised.

mod damage;
mod flipped_bit;
mod full_disk;
mod kill;
mod power_cut;
mod second_instance;

use std::ops::Range;
use std::path::Path;

use instep::store::{Store, StoreError};

use crate::support::{Article, Author, Client, Daemon, Engine, Peer, Pusher, eventually, in_parallel};

fn embedded() -> Engine {
    let mut engine = Engine::new();
    engine.set("policy.min_pow", 6).set("policy.min_ripe", "-").set("policy.sites", "accept");
    engine
}

fn open_store(data_dir: &Path) -> Store {
    let mut opened = None;
    // A process that another test is just starting may hold the lock for a moment.
    eventually("the store is free", || {
        !matches!(opened.insert(Store::open(data_dir)), Err(StoreError::InUse(_)))
    });
    opened.unwrap().unwrap()
}

fn start(engine: &Engine) -> Daemon {
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    daemon
}

/// A manifest for each numbered author. Every eighth is close to the limit of 64 KiB.
fn manifests(authors: Range<u32>) -> Vec<Article> {
    in_parallel(authors, |number| {
        let author = Author::new(number);
        match number % 8 {
            0 => author.key_bound("site", "channel").set("view", "pages").set("x", "x".repeat(64_000)).sign(),
            _ => author.profile().sign(),
        }
    })
}

#[track_caller]
fn assert_undamaged(daemon: &Daemon) {
    assert_eq!(daemon.metrics().get("instep_store_damaged_copies", &[]), Some(0.0));
}

/// A healthy engine to pull from.
struct Source {
    _daemon: Daemon,
    pusher: Pusher,
    engine: Engine,
}

impl Source {
    fn start() -> Self {
        let mut engine = embedded();
        let pusher = Pusher::to(&mut engine);
        Self { _daemon: start(&engine), pusher, engine }
    }

    fn load(&mut self, articles: &[Article]) {
        self.pusher.waiting.extend_from_slice(articles);
        self.pusher.finish();
    }

    fn as_peer(&self) -> Peer {
        Peer::new("source", self.engine.address())
    }

    fn client(&self) -> Client {
        Client::connect(self.engine.address())
    }
}
