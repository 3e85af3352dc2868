//! An empty INN catching up with another, by instep, pullnews and suck, beside what innd can take at most.
//!
//! pullnews and suck wait for each article before they ask for the next, so their rate is steady. They are timed
//! on a sample, since all would take them over an hour; over the slow link, from their first request for an
//! article, so that connecting does not count. `ARTICLES` in the environment sets another size.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::support::{Engine, Inn, Link, Process, Shape, eventually, inn_program, plain_articles};
use crate::timed;

const ARTICLES: usize = 10_000;
const SAMPLED_ONE_IN: usize = 50;
const DISTANT: Shape = Shape { round_trip: Duration::from_millis(100), bytes_per_second: None };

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

    let distant = Link::shaped(full.address(), DISTANT);
    for (path, source, is_distant) in
        [("loopback", full.address(), false), ("100 ms", distant.address(), true)]
    {
        let (mut engine, home) = (Engine::new(), Inn::started("home"));
        engine.set("home.address", home.address().to_string()).peer(full.as_peer().at(source));
        let ours = count as f64 / timed(|| engine.sync()).1;
        assert!(home.holds(&articles));
        println!("{path}: instep {ours:.0} a second on {count}, {:.0}% of innd's", 100.0 * ours / ceiling);

        for (name, puller) in PULLERS {
            let (home, dir) = (Inn::started("home"), TempDir::new().unwrap());
            let start = |source| Process::spawn(name, &mut puller(source, home.address(), &dir));
            let (output, seconds) = if is_distant {
                let link = Link::shaped(sampled.address(), DISTANT);
                let process = start(link.address());
                let verbs = ["ARTICLE", "article", "head"];
                eventually("it fetches", || verbs.iter().any(|verb| link.commands.count(verb) > 0));
                timed(|| process.wait())
            } else {
                timed(|| start(sampled.address()).wait())
            };
            assert!(home.holds(&articles[..sample]), "{output:?}");
            let rate = sample as f64 / seconds;
            println!(
                "{path}: {name} {rate:.1} a second on {sample}; instep is {:.1} times that",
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
