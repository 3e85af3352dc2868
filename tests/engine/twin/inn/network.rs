//! The three servers of either network, and the rules by which they peer.

use std::cell::Cell;

use super::framing::Connection;
use super::workload::Post;
use crate::support::{Inn, plain_article};

/// pullnews rewrites bare line ends, so Bob's articles that have them are posted here, and it leaves this group alone.
pub const VERBATIM_GROUP: &str = "comp.verbatim";

/// Every feed carries it, and no comparison looks at it.
pub const CHATTER_GROUP: &str = "alt.chatter";

/// What home takes at most. Its peers take more.
pub const MAX_SIZE: usize = 1_000_000;

/// What home sends at most.
pub const MAX_SIZE_SENT: usize = 300_000;

/// What may leave home at all.
pub const HOME_SENDS: &str = "*,!control,!control.*,!junk,!local.*,@alt.binaries.*";

/// Carol gets less than Bob.
pub const CAROL_GETS: &str = "*,!control,!control.*,!junk,!local.*,@alt.binaries.*,!misc.other,@comp.secret";

pub const CAROL_SENDS: &str = "*,!control,!control.*,!junk,!local.*";

pub const GROUPS: [&str; 12] = [
    "control",
    "control.cancel",
    "junk",
    "misc.test",
    "misc.other",
    "local.talk",
    "control.newgroup",
    "alt.talk",
    "alt.binaries.pictures",
    "comp.lang",
    "comp.secret",
    VERBATIM_GROUP,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    /// It sends to both of the others.
    Home,
    /// Home pulls `comp.*` and `misc.*` from it.
    Bob,
    /// It pushes to home.
    Carol,
}

impl Site {
    pub const ALL: [Self; 3] = [Self::Home, Self::Bob, Self::Carol];
}

/// The first three fields of an entry in home's `newsfeeds`, with the limits on path, distribution and size.
pub fn restricted_entry(site: &str, exclusions: &[&str], pattern: &str, flags: &str) -> String {
    let exclusions = [exclusions, &["spam.test"]].concat().join(",");
    format!("{site}/{exclusions}:{pattern}/!local,!campus:<{MAX_SIZE_SENT},{flags}")
}

pub struct Network {
    pub home: Inn,
    pub bob: Inn,
    pub carol: Inn,
    chatter_sent: Cell<usize>,
}

impl Network {
    pub fn new() -> Self {
        let server = |name, max_size| {
            let inn = Inn::new(name);
            inn.carry(&GROUPS).carry(&[CHATTER_GROUP]);
            inn.set("docancels: all").set(&format!("maxartsize: {max_size}"));
            inn
        };
        Self {
            home: server("home", MAX_SIZE),
            bob: server("bob", 4 * MAX_SIZE),
            carol: server("carol", 4 * MAX_SIZE),
            chatter_sent: Cell::new(0),
        }
    }

    pub fn start(&mut self) {
        for server in [&mut self.bob, &mut self.home, &mut self.carol] {
            server.start();
        }
    }

    pub fn server(&self, site: Site) -> &Inn {
        match site {
            Site::Home => &self.home,
            Site::Bob => &self.bob,
            Site::Carol => &self.carol,
        }
    }

    /// An idle innfeed turns to its spool only when a new article comes, so this gives one to each.
    pub fn rouse_innfeeds(&self) {
        for site in Site::ALL {
            let number = self.chatter_sent.replace(self.chatter_sent.get() + 1);
            self.server(site).load(&[plain_article(&format!("chatter{number}"), CHATTER_GROUP, 0, "", b"")]);
        }
    }

    /// Hands each article to the server at which it enters the network.
    pub fn load(&self, posts: &[Post]) {
        for site in Site::ALL {
            let mut innd = Connection::new(self.server(site).client());
            let entering = || posts.iter().filter(|post| post.origin == site);
            for post in entering() {
                innd.send(&format!("TAKETHIS {}", post.id));
                innd.send_block(&post.bytes);
            }
            for post in entering() {
                let status = innd.status();
                assert!(status.starts_with("239"), "innd says {status} to {}", post.description);
            }
        }
    }
}
