//! Reading and posting through the engine, beside the same server reached directly.

use std::net::SocketAddr;
use std::time::Duration;

use crate::support::{Article, Author, Client, Engine, Link, Node, Request, Shape};
use crate::timed;

/// A build without optimisation only shows that this works.
const SCALE: u32 = if cfg!(debug_assertions) { 1 } else { 10 };
const READS: u32 = 1000 * SCALE;
const POSTS: u32 = 30 * SCALE;
const RUNS: usize = 3;
/// Far quicker than any path through Tor, where the relay's share is smaller still.
const DELAYED: Shape = Shape { round_trip: Duration::from_millis(20), bytes_per_second: Some(10_000_000) };

pub fn run() {
    let (mut home, mut engine) = (Node::new("home"), Engine::new());
    home.peer(engine.as_peer().passive()).start();
    // So that the strangers' limits are not what is measured.
    engine.home(&home).listen().set("limits.reader_commands_per_second", 1_000_000_000);
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    let author = Author::new(1);
    let group = author.group("talk").sign();
    let held = author.posts(&group, 0..100);
    home.load([&group].into_iter().chain(&held));
    let mut written = 100;

    let servers = [home.address(), engine.address()];
    let links = servers.map(|server| Link::shaped(server, DELAYED));
    for (path, addresses) in [("loopback", servers), ("20 ms", links.each_ref().map(Link::address))] {
        for is_pipelined in [false, true] {
            let manner = if is_pipelined { "pipelined" } else { "lock-step" };
            let few = (path != "loopback" && !is_pipelined).then_some(5 * SCALE);
            compare(&format!("{path}, {manner}, ARTICLE"), addresses, |address| {
                read(address, &held, few.unwrap_or(READS), is_pipelined)
            });
            compare(&format!("{path}, {manner}, POST"), addresses, |address| {
                let first = written;
                written += few.unwrap_or(POSTS);
                post(address, &author.posts(&group, first..written), is_pipelined)
            });
        }
    }
}

/// Takes turns, so that a busy moment or a growing database weighs on both alike.
fn compare(what: &str, addresses: [SocketAddr; 2], mut seconds_each: impl FnMut(SocketAddr) -> f64) {
    let runs: Vec<_> = (0..RUNS).map(|_| addresses.map(&mut seconds_each)).collect();
    let [direct, relayed] = [0, 1].map(|side| runs.iter().map(|run| run[side]).fold(f64::MAX, f64::min));
    println!(
        "{what}: {:.0} µs each and {:.0} a second; the server alone {:.0} µs and {:.0}; {:.2} times as fast",
        relayed * 1e6,
        1.0 / relayed,
        direct * 1e6,
        1.0 / direct,
        direct / relayed
    );
}

fn read(address: SocketAddr, held: &[Article], count: u32, is_pipelined: bool) -> f64 {
    let requests =
        held.iter().cycle().take(count as usize).map(|post| Request::line(format!("ARTICLE {}", post.id)));
    seconds(address, &requests.collect::<Vec<_>>(), is_pipelined, &[220]) / f64::from(count)
}

fn post(address: SocketAddr, posts: &[Article], is_pipelined: bool) -> f64 {
    let requests = posts.iter().flat_map(|post| [Request::line("POST"), Request::block("", &*post.bytes)]);
    seconds(address, &requests.collect::<Vec<_>>(), is_pipelined, &[340, 240]) / posts.len() as f64
}

fn seconds(address: SocketAddr, requests: &[Request], is_pipelined: bool, codes: &[u16]) -> f64 {
    let mut client = Client::connect(address);
    // The relay dials home at a reader's first command.
    client.command("DATE").expect(111);
    let (replies, seconds) = timed(|| {
        if is_pipelined {
            client.pipeline(requests)
        } else {
            requests.iter().map(|request| client.send(request)).collect()
        }
    });
    assert!(replies.iter().zip(codes.iter().cycle()).all(|(reply, &code)| reply.code() == code));
    seconds
}
