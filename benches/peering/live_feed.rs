//! Passing on what home has just received: beside INN against innfeed alone, and beside a node.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::Duration;

use crate::fixtures::{PASSWORD, PATIENCE};
use crate::support::{
    Article, Author, Daemon, Engine, Inn, Link, Node, Shape, in_parallel, plain_article, plain_articles_of,
    prose, wait_for,
};
use crate::{FAST_LINK, SLOW_LINK, share_of, timed};

/// With these, innfeed keeps 5,000 articles under way, where by default it keeps 40.
const TUNED_INNFEED: &str =
    "initial-connections: 10\nmax-connections: 10\ndynamic-method: 0\nmax-queue-size: 500\n";

pub fn beside_inn() {
    for (shape, size, count) in [
        (Some(FAST_LINK), 500_000, 600),
        (Some(FAST_LINK), 1800, 40_000),
        (None, 1800, 40_000),
        (None, 500_000, 1000),
    ] {
        let articles = plain_articles_of(size, 0..count);
        let ours = feed_rate(&articles, shape, through_instep);
        let bytes = articles[0].bytes.len();
        match shape {
            Some(shape) => println!(
                "{count} articles of {bytes} bytes over the fast link: {ours:.0} a second, {:.0}% of the link",
                share_of(shape, ours * bytes as f64)
            ),
            None => println!("{count} articles of {bytes} bytes on loopback: {ours:.0} a second"),
        }
        for (name, settings) in [("as installed", ""), ("tuned", TUNED_INNFEED)] {
            // With few articles under way its rate is steady, and all would take minutes.
            let is_slow = shape.is_some() && size < 10_000 && settings.is_empty();
            let theirs =
                feed_rate(&articles[..if is_slow { count / 20 } else { count }], shape, |home, _, to| {
                    home.feed_site("bob:*:Tm", to, None).prepend("innfeed.conf", settings);
                    home.start();
                });
            println!("  innfeed {name}: {theirs:.0} a second; instep is {:.2} times as fast", ours / theirs);
        }
    }
}

fn through_instep(home: &mut Inn, bob: &Inn, to: SocketAddr) -> (Daemon, Engine) {
    let mut engine = Engine::new();
    engine.listen().set("home.address", home.address().to_string()).set("home.feed_password", PASSWORD);
    engine.peer(bob.as_peer().at(to).set("pull", ""));
    let daemon = engine.daemon();
    // As in the manual.
    home.feed(engine.address(), PASSWORD).prepend("innfeed.conf", "max-queue-size: 500\n");
    home.start();
    daemon.wait_until_ready();
    (daemon, engine)
}

/// Articles a second, from when home is given the first until its peer has the last. The connections are open by then.
fn feed_rate<T>(
    articles: &[Article],
    shape: Option<Shape>,
    start: impl Fn(&mut Inn, &Inn, SocketAddr) -> T,
) -> f64 {
    let (mut home, bob) = (Inn::new("home"), Inn::started("bob"));
    let link = shape.map(|shape| Link::shaped(bob.address(), shape));
    let _feeder = start(&mut home, &bob, link.as_ref().map_or(bob.address(), Link::address));
    let (mut reader, mut ticks) = (bob.reader(), 0..);
    let mut send = |articles: &[Article], total: usize| {
        home.load(articles);
        wait_for("the peer has all", PATIENCE, || {
            // innfeed turns to what it has spooled only when another article comes.
            home.load(&[plain_article(&format!("tick{}", ticks.next()?), "misc.other", 0, "", b"Tick.")]);
            let status = reader.command("GROUP misc.test").status;
            (status.split(' ').nth(1) == Some(&total.to_string())).then_some(())
        })
    };
    send(&articles[..1], 1);
    let rate = (articles.len() - 1) as f64 / timed(|| send(&articles[1..], articles.len())).1;
    home.stop();
    rate
}

pub fn beside_a_node() {
    let (author, group) = (Author::new(1), Author::new(1).chat_group("chat").sign());
    let post = |number| author.post(&group, &prose(number as u64, 20_000, " "));
    let posts = in_parallel(0..2000, post);
    let bytes = posts[1..].iter().map(|post| post.bytes.len()).sum::<usize>() as f64;
    let (seconds, _) = burst(2, &group, &posts);
    println!(
        "{} posts of 20 kB to one peer: {seconds:.1} s, {:.0}% of the link",
        posts.len(),
        share_of(SLOW_LINK, bytes / seconds)
    );
    let (seconds, transfers) = burst(4, &group, &posts[..600]);
    println!(
        "600 of them in a mesh of four: {seconds:.1} s, {:.2} transfers for each that is needed",
        transfers as f64 / 599.0 / 3.0
    );
}

/// The seconds until every node of a full mesh has what the first was given, and the transfers that this took.
fn burst(size: usize, group: &Article, posts: &[Article]) -> (f64, usize) {
    let mut engines: Vec<_> = (0..size).map(|_| Engine::new()).collect();
    let (mut nodes, mut links) = (Vec::new(), Vec::new());
    for at in 0..size {
        let mut node = Node::new(&format!("node{at}"));
        for (other, engine) in engines.iter().enumerate() {
            node.peer(engine.as_peer_named(&format!("engine{other}")).passive());
        }
        node.start();
        node.load([group]);
        for (other, engine) in engines.iter_mut().enumerate() {
            if other == at {
                engine.home(&node);
            } else {
                links.push(Link::shaped(node.address(), SLOW_LINK));
                engine.peer(node.as_peer().at(links[links.len() - 1].address()).set("pull", ""));
            }
        }
        nodes.push(node);
    }
    let daemons: Vec<_> = engines.iter().map(Engine::daemon).collect();
    daemons.iter().for_each(Daemon::wait_until_ready);
    let spread = |posts: &[Article]| {
        nodes[0].load(posts);
        let has_all = |node: &Node| node.has(&posts[posts.len() - 1]) && node.count(posts) == posts.len();
        wait_for("every node has all", PATIENCE, || nodes.iter().all(has_all).then_some(()));
    };
    let settled_transfers = || {
        sleep(Duration::from_secs(6));
        links.iter().map(|link| link.commands.count("TAKETHIS")).sum::<usize>()
    };
    spread(&posts[..1]);
    let before = settled_transfers();
    let seconds = timed(|| spread(&posts[1..])).1;
    (seconds, settled_transfers() - before)
}
