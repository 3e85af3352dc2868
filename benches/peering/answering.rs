//! Answering `XUN-RECONCILE` and `XUN-MANIFESTS` over a socket, beside the real server with the same manifests.

use std::cell::Cell;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use instep::reconcile::{Fingerprint, Range, wire};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fixtures::{PASSWORD, manifests_of, mirror};
use crate::support::{Client, Node, Peer, Request};

const IDENTITIES: u64 = 5000;
const DURATION: Duration = Duration::from_secs(2);
/// Connections that log in under one name.
const PER_PEER: usize = 10;

pub fn run() {
    let manifests = manifests_of(IDENTITIES);
    let (mut node, mut engine) = (Node::new("server"), mirror());
    for number in 0..200 / PER_PEER {
        let peer = Peer::new(&format!("client{number}"), node.address()).set("password", PASSWORD).passive();
        node.peer(peer.clone());
        engine.peer(peer);
    }
    node.start();
    node.load(&manifests);
    let daemon = engine.listen().daemon();
    daemon.wait_until_ready();
    let mut loader = Client::connect(engine.address());
    loader.log_in("client0", PASSWORD);
    assert!(loader.take_this(&manifests).iter().all(|reply| reply.code() == 239));

    let differing = |ranges: &mut dyn Iterator<Item = Range>| {
        let mut block = Vec::new();
        ranges.for_each(|range| {
            wire::write_fingerprint(&mut block, range, &Fingerprint { count: 1, hash: [0; 16] })
        });
        Request::block("XUN-RECONCILE", block)
    };
    let lookup = |count: usize| {
        Request::block(
            "XUN-MANIFESTS",
            manifests
                .iter()
                .step_by(47)
                .take(count)
                .map(|manifest| format!("{}\r\n", manifest.group))
                .collect::<String>(),
        )
    };
    let requests = [
        ("XUN-RECONCILE, 1 range", differing(&mut [Range::ALL].into_iter())),
        ("XUN-RECONCILE, 256 ranges", differing(&mut Range::ALL.split(8))),
        ("XUN-MANIFESTS, 1 group", lookup(1)),
        ("XUN-MANIFESTS, 256 groups", lookup(256)),
    ];
    println!("for scale, an empty answer on loopback, 1 at once: {:.0} a second", echo_rate());
    for (what, request) in requests {
        for clients in [1, 200] {
            let [theirs, ours] =
                [node.address(), engine.address()].map(|address| rate(address, &request, clients));
            println!(
                "{what}, {clients} at once: {ours:.0} a second; the server {theirs:.0}; {:.1} times",
                ours / theirs
            );
        }
    }
}

/// What one client that waits for each answer can get from a server that does nothing.
fn echo_rate() -> f64 {
    const EXCHANGES: u32 = 50_000;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (server, _) = listener.accept().unwrap();
    std::thread::spawn(move || std::io::copy(&mut &server, &mut &server));
    let exchange = |_| client.write_all(b"x").and_then(|()| client.read_exact(&mut [0])).unwrap();
    f64::from(EXCHANGES) / crate::timed(|| (0..EXCHANGES).for_each(exchange)).1
}

/// Answers a second, with each client waiting for one before it asks again.
fn rate(address: SocketAddr, request: &Request, clients: usize) -> f64 {
    let (length, request) = (Client::connect(address).send(request).to_bytes().len(), request.to_bytes());
    let connect = |number: usize| {
        let mut client = Client::connect(address);
        client.log_in(&format!("client{}", number / PER_PEER), PASSWORD);
        client.into_socket()
    };
    let sockets: Vec<_> = (0..clients).map(connect).collect();
    let (started, answers) = (Instant::now(), Cell::new(0));
    let keep_asking = async |socket: std::net::TcpStream| {
        socket.set_nonblocking(true).unwrap();
        let (mut socket, mut answer) = (TcpStream::from_std(socket).unwrap(), vec![0; length]);
        while started.elapsed() < DURATION {
            socket.write_all(&request).await.unwrap();
            socket.read_exact(&mut answer).await.unwrap();
            assert!(answer.starts_with(b"29") && answer.ends_with(b".\r\n"));
            answers.set(answers.get() + 1);
        }
    };
    actix_rt::System::new().block_on(futures::future::join_all(sockets.into_iter().map(keep_asking)));
    f64::from(answers.get()) / started.elapsed().as_secs_f64()
}
