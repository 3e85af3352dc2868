//! Posts with files into a real server over a slow link, beside the server alone.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::SLOW_LINK;
use crate::support::{Article, Author, Engine, File, Link, Node, Shape, wait_for};

const LONGEST: Duration = Duration::from_secs(3600);
/// The server alone takes one file after another, so its rate is steady and it is timed on this many.
const SAMPLE: usize = 8;
/// Home collects in rounds 5 s apart, so a time varies by that much from run to run.
const RUNS: u32 = 5;

type Posts = Vec<(Article, File)>;

pub fn run() {
    for (count, size) in [(400, 50_000), (20, 1_000_000)] {
        let (bob, posts) = peer_with(count, size);
        // Each run has a link of its own, and leaves the processors nearly idle.
        let runs: Vec<_> = scope(|scope| {
            let (bob, posts) = (&bob, &posts);
            let start = |run| scope.spawn(move || through_instep(bob, posts, SLOW_LINK, run));
            (0..RUNS).map(start).collect::<Vec<_>>().into_iter().map(|run| run.join().unwrap()).collect()
        });
        let mean = |at: usize| runs.iter().map(|times| times[at]).sum::<f64>() / f64::from(RUNS);
        let share = |seconds| 100.0 * f64::from(count) * size as f64 / 1e6 / seconds;
        let alone = rate_alone(&bob, &posts);
        println!("{count} files of {size} bytes; the server alone takes {alone:.2} a second");
        for (at, span) in
            ["first request to all at hand", "first request to all at home", "start to all at home"]
                .iter()
                .enumerate()
        {
            let (seconds, rate) = (mean(at), f64::from(count) / mean(at));
            println!(
                "  {span}: {seconds:.1} s, {:.0}% of the link, {:.1} times the server alone",
                share(seconds),
                rate / alone
            );
        }
    }
}

/// It takes far longer than the ten minutes for which the server asks for a file.
pub fn catch_up() {
    let shape = Shape { bytes_per_second: Some(40_000), ..SLOW_LINK };
    let (bob, posts) = peer_with(190, 200_000);
    scope(|scope| {
        scope.spawn(|| {
            let [.., seconds] = through_instep(&bob, &posts, shape, 0);
            println!("instep: all {} files of 200 kB over 40 kB/s in {seconds:.0} s", posts.len());
        });
        let (link, started) = (Link::shaped(bob.address(), shape), Instant::now());
        let node = pulling_alone(&bob, &link);
        wait_until(|| node.count_files(&posts) == posts.len());
        println!("the server alone: all in {:.0} s", started.elapsed().as_secs_f64());
    });
}

fn peer_with(count: u32, size: usize) -> (Node, Posts) {
    let (mut bob, group) = (Node::new("bob"), Author::new(1).group("bench.files").with_files().sign());
    bob.carry_files().start();
    bob.post(&group);
    let posts = bob.post_files(&group, 0..count, size);
    (bob, posts)
}

/// The seconds from the first `BLOB` until all files are at hand, and until all are at home; and those from the start
/// of `sync`. It starts `offset` seconds into home's round.
fn through_instep(bob: &Node, posts: &Posts, shape: Shape, offset: u32) -> [f64; 3] {
    let (mut engine, mut home, link) = (Engine::new(), Node::new("home"), Link::shaped(bob.address(), shape));
    home.carry_files().peer(engine.as_peer().set("pull", "")).start();
    engine.listen().home(&home).peer(bob.as_peer().at(link.address()).set("groups", ""));
    sleep(Duration::from_secs(offset.into()));
    let (started, sync) = (Instant::now(), engine.spawn(&["sync"]));
    let first_request = wait_until(|| link.commands.count("BLOB") > 0);
    // A post reaches home as soon as its file is at hand.
    let at_hand = wait_until(|| {
        home.has(&posts[posts.len() - 1].0) && home.count(posts.iter().map(|(post, _)| post)) == posts.len()
    });
    let at_home = wait_until(|| {
        home.count_files(&posts[posts.len() - 1..]) == 1 && home.count_files(posts) == posts.len()
    });
    sync.wait().success();
    [at_hand - first_request, at_home - first_request, at_home - started].map(|time| time.as_secs_f64())
}

fn rate_alone(bob: &Node, posts: &Posts) -> f64 {
    let link = Link::shaped(bob.address(), SLOW_LINK);
    let mut node = Node::new("alone");
    node.carry_files().peer(bob.as_peer().at(link.address()).set("pull", "")).start();
    // It has all posts at once, which is its best case.
    node.load([&Author::new(1).group("bench.files").with_files().sign()]);
    node.load(posts[..=SAMPLE].iter().map(|(post, _)| post));
    let [first, last] = [1, SAMPLE + 1].map(|count| wait_until(|| link.commands.count("BLOB") >= count));
    SAMPLE as f64 / (last - first).as_secs_f64()
}

fn pulling_alone(bob: &Node, link: &Link) -> Node {
    let mut node = Node::new("alone");
    node.carry_files().peer(bob.as_peer().at(link.address())).start();
    node
}

fn wait_until(mut condition: impl FnMut() -> bool) -> Instant {
    wait_for("the files arrive", LONGEST, || {
        sleep(Duration::from_millis(30));
        condition().then(Instant::now)
    })
}
