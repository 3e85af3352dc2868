//! The network that peers by INN's own programs, which is the reference.

use std::fs;

use tempfile::TempDir;

use super::network::{
    CAROL_GETS, CAROL_SENDS, CHATTER_GROUP, GROUPS, HOME_SENDS, MAX_SIZE, Network, Site, VERBATIM_GROUP,
    restricted_entry,
};
use super::view::View;
use super::workload::Post;
use crate::support::{Process, eventually, inn_program};

/// The feeds, in the order in which an article can pass through them.
const FEEDS: [(Site, Site); 4] =
    [(Site::Bob, Site::Home), (Site::Carol, Site::Home), (Site::Home, Site::Bob), (Site::Home, Site::Carol)];

pub struct Native {
    pub network: Network,
    marks: TempDir,
}

impl Native {
    pub fn start() -> Self {
        let mut network = Network::new();
        for (from, to) in FEEDS {
            let name = format!("{to:?}.test").to_lowercase();
            let (sender, receiver) = (network.server(from), network.server(to));
            let entry = |site: &str, flags| match (from, to) {
                (Site::Home, Site::Carol) => restricted_entry(site, &[&name], CAROL_GETS, flags),
                (Site::Home, _) => restricted_entry(site, &[&name], HOME_SENDS, flags),
                (Site::Bob, _) => format!("{site}/{name}:{VERBATIM_GROUP},{CHATTER_GROUP}:{flags}"),
                (Site::Carol, _) => format!("{site}/{name}:{CAROL_SENDS}:{flags}"),
            };
            sender.feed_site(&entry(&name, "Tm"), receiver.address(), None);
            // A file feed under the same rules tells what to wait for.
            sender.append("newsfeeds", &format!("{}:\n", entry(&record_of(to), "Tf,Wm")));
        }
        network.start();
        Self { network, marks: TempDir::new().expect("create a directory for pullnews") }
    }

    /// Loads the articles, and returns when they have got as far as they will.
    pub fn carry(&self, posts: &[Post]) {
        self.network.load(posts);
        let is_pulled = |group: &str| group.starts_with("comp.") || group.starts_with("misc.");
        self.pullnews("articles", |group| is_pulled(group) && group != VERBATIM_GROUP, &[]);
        self.pullnews(
            "control",
            |group| group.starts_with("control"),
            &["-m", r"Newsgroups:\b(comp|misc)\."],
        );

        for (from, to) in FEEDS {
            let fed = self.network.server(from).written_for(&record_of(to));
            let is_due = |post: &&Post| fed.contains(&post.id) && post.bytes.len() <= MAX_SIZE;
            eventually(&format!("innfeed has sent all from {from:?} to {to:?}"), || {
                self.network.rouse_innfeeds();
                let view = View::of(&self.network);
                posts.iter().filter(is_due).all(|post| view.has(to, &post.id) || !view.has(from, &post.id))
            });
        }
    }

    fn pullnews(&self, name: &str, is_pulled: impl Fn(&str) -> bool, options: &[&str]) {
        let marks = self.marks.path().join(name);
        if !marks.exists() {
            let groups = GROUPS.iter().filter(|group| is_pulled(group));
            let groups: String = groups.map(|group| format!("    {group} 0 0\n")).collect();
            fs::write(&marks, format!("{}\n{groups}", self.network.bob.address())).expect("write the marks");
        }
        let mut command = inn_program("lib/news/bin/pullnews");
        // With -O it skips what home has. It would lose its place in home's own articles with bare line ends.
        command
            .args(["-q", "-O", "-s", &self.network.home.address().to_string(), "-c"])
            .arg(marks)
            .args(options);
        Process::spawn("pullnews", command.env("HOME", self.marks.path())).wait().success();
    }
}

fn record_of(site: Site) -> String {
    format!("record-of-{site:?}")
}
