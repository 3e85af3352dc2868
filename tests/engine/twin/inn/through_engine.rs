//! The network in which the engine does all of home's peering, and is stopped now and then.

use std::thread;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::network::{CAROL_GETS, CAROL_SENDS, HOME_SENDS, Network, Site, restricted_entry};
use super::view::View;
use super::workload::Post;
use crate::support::{Daemon, Engine, eventually};

const FEED_PASSWORD: &str = "for-innfeed";
const CAROLS_PASSWORD: &str = "carols";

pub struct ThroughEngine {
    daemon: Option<Daemon>,
    engine: Engine,
    pub network: Network,
    moments: StdRng,
    kills_next: bool,
}

impl ThroughEngine {
    pub fn start(seed: u64) -> Self {
        let (mut engine, mut network) = (Engine::new(), Network::new());
        let Network { home, bob, carol, .. } = &network;
        engine.listen().set("home.address", home.address().to_string());
        engine.set("home.feed_password", FEED_PASSWORD);
        // A shorter wait for a confused server only brings the report of a failing run sooner.
        engine.set("limits.timeout_seconds", 10);
        engine.peer(bob.as_peer().set("pull", "comp.*,misc.*"));
        engine
            .peer(carol.as_peer().set("pull", "").set("groups", CAROL_GETS).set("password", CAROLS_PASSWORD));
        let live_feed = restricted_entry("instep", &[], HOME_SENDS, "Tm,Ap");
        home.feed_site(&live_feed, engine.address(), Some(("home", FEED_PASSWORD)));
        let push = format!("home.test:{CAROL_SENDS}:Tm");
        carol.feed_site(&push, engine.address(), Some(("carol", CAROLS_PASSWORD)));
        network.start();

        let mut moments = StdRng::seed_from_u64(seed);
        let mut twin = Self { daemon: None, engine, network, kills_next: moments.random(), moments };
        twin.start_engine();
        twin
    }

    /// Loads the articles: some before the engine is stopped, some while it is down, and the rest after its start.
    pub fn carry(&mut self, posts: &[Post]) {
        let (before, rest) = posts.split_at(self.moments.random_range(posts.len() / 4..posts.len() / 2));
        let (meanwhile, after) = rest.split_at(self.moments.random_range(1..rest.len()));
        self.network.load(before);
        self.stop_during_a_pass(before);
        self.network.load(meanwhile);
        self.start_engine();
        self.network.load(after);
    }

    /// Asks for passes until readers see all that they see in `goal`. The comparison reports it if they never do.
    pub fn catch_up_with(&self, goal: &View, patience: Duration) {
        let deadline = Instant::now() + patience;
        eventually("the passes end", || {
            self.network.rouse_innfeeds();
            self.engine.run(&["sync"]);
            View::of(&self.network).includes(goal) || Instant::now() > deadline
        });
    }

    /// Gives the engine every occasion to move what it should not: a restart, a repair and a last pass.
    pub fn look_for_more(&mut self) -> Result<(), String> {
        self.stop_engine();
        self.start_engine();
        for arguments in [&["sync", "--repair"][..], &["sync"]] {
            let output = self.engine.run(arguments);
            if output.code != Some(0) {
                return Err(format!("{arguments:?} fails: {}{}", output.stdout, output.stderr));
            }
        }
        Ok(())
    }

    /// Stops the engine as soon as one of these articles has reached home, or else when the pass is over.
    fn stop_during_a_pass(&mut self, posts: &[Post]) {
        let incoming: Vec<_> = posts.iter().filter(|post| post.origin != Site::Home).collect();
        let awaited = format!("STAT {}", incoming.choose(&mut self.moments).expect("a peer's article").id);
        let mut reader = self.network.home.reader();
        let pass = self.engine.spawn(&["sync"]);
        let pass = thread::spawn(|| pass.wait());
        eventually("the pass is under way", || pass.is_finished() || reader.command(&awaited).code() == 223);
        self.stop_engine();
        pass.join().expect("the pass ends with the engine");
    }

    fn start_engine(&mut self) {
        self.daemon.insert(self.engine.daemon()).wait_until_ready();
    }

    fn stop_engine(&mut self) {
        let daemon = self.daemon.take().expect("a running engine");
        if self.kills_next {
            daemon.kill();
        } else {
            daemon.terminate().success();
        }
        self.kills_next = !self.kills_next;
    }
}
