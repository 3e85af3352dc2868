//! An empty INN catching up with another, by instep, pullnews and suck, beside what innd can take at most.
//!
//! pullnews and suck wait for each article before they ask for the next, so their rate is steady. They are timed
//! on a sample, since all would take them over an hour; over a link, from their first request for an
//! article, so that connecting does not count. `ARTICLES` in the environment sets another size.
//!
//! Each is run twice: as it is, and between proxies that acknowledge every packet at once. The difference is the time
//! for which Nagle's algorithm and delayed acknowledgements stall it.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Engine, Inn, Link, Process, eventually, inn_program, plain_articles};
use crate::{FAST_LINK, timed};

const ARTICLES: usize = 40_000;
const SAMPLED_ONE_IN: usize = 400;

/// Makes the command with which a program copies from the first address to the second.
type Puller = fn(SocketAddr, SocketAddr, &TempDir) -> Command;

const PULLERS: [(&str, Puller); 2] = [("pullnews", pullnews), ("suck", suck)];

pub fn run() {
    let count = std::env::var("ARTICLES").map_or(ARTICLES, |count| count.parse().expect("a number"));
    let sample = count.div_ceil(SAMPLED_ONE_IN);
    let articles = plain_articles(0..count);
    let (full, sampled) = (Inn::started("bob"), Inn::started("bob"));
    let ceiling = count as f64 / timed(|| full.load(&articles)).1;
    sampled.load(&articles[..sample]);
    println!("innd takes {ceiling:.0} a second by TAKETHIS from memory");

    for (path, shape) in [("loopback", None), ("the fast link", Some(FAST_LINK))] {
        let (mut engine, home) = (Engine::new(), Inn::started("home"));
        let link = shape.map(|shape| Link::shaped(full.address(), shape));
        let source = link.as_ref().map_or(full.address(), Link::address);
        engine.set("home.address", home.address().to_string()).peer(full.as_peer().at(source));
        let ours = count as f64 / timed(|| engine.sync()).1;
        assert!(home.holds(&articles));
        println!("{path}: instep {ours:.0} a second on {count}, {:.0}% of innd's", 100.0 * ours / ceiling);

        for ((name, puller), avoids_stall) in PULLERS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let (home, dir) = (Inn::started("home"), TempDir::new().unwrap());
            let (from, to) =
                (Link::shaped(sampled.address(), shape.unwrap_or_default()), Link::to(home.address()));
            let is_linked = avoids_stall || shape.is_some();
            let source = if is_linked { from.address() } else { sampled.address() };
            let target = if avoids_stall { to.address() } else { home.address() };
            let process = Process::spawn(name, &mut puller(source, target, &dir));
            let verbs = ["ARTICLE", "article", "head"];
            let has_begun = || verbs.iter().any(|verb| from.commands.count(verb) > 0);
            eventually("it fetches", || shape.is_none() || has_begun());
            let (output, seconds) = timed(|| process.wait());
            assert!(home.holds(&articles[..sample]), "{output:?}");
            let (rate, how) =
                (sample as f64 / seconds, if avoids_stall { "with quick ACKs" } else { "as it is" });
            println!(
                "{path}: {name} {how}, {rate:.1} a second on {sample}; instep is {:.1} times as fast",
                ours / rate
            );
        }
    }
}

fn pullnews(source: SocketAddr, home: SocketAddr, dir: &TempDir) -> Command {
    let marks = dir.path().join("marks");
    fs::write(&marks, format!("{source}\n    misc.test 0 0\n")).unwrap();
    let mut command = inn_program("lib/news/bin/pullnews");
    command.args(["-q", "-s", &home.to_string(), "-c"]).arg(marks).env("HOME", dir.path());
    command
}

/// It downloads all, and then hands them in by `IHAVE`. Without its kill files, one command fetches an article.
fn suck(source: SocketAddr, home: SocketAddr, dir: &TempDir) -> Command {
    fs::write(dir.path().join("sucknewsrc"), "misc.test 0\n").unwrap();
    fs::create_dir(dir.path().join("articles")).unwrap();
    let mut command = inn_program("bin/suck");
    command.args([&source.to_string(), "-hl", &home.to_string()]).current_dir(dir);
    command
        .args(["-M", "-H", "-K", "-q", "-bp", "-dd", ".", "-dt", ".", "-dm"])
        .arg(dir.path().join("articles"));
    command
}
