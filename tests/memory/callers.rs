//! Many callers at once, who ask for much and are slow to read it.

use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::{scope, sleep};
use std::time::Duration;

use instep::reconcile::{Item, Key, Range, wire};
use serde_json::json;

use crate::fixtures::{PASSWORD, Seed, item, mirror};
use crate::support::{Author, Client, Engine, Node, Reply, Request, http, in_parallel, profiles};
use crate::{ITEMS, assert_within_budget};

fn peer_of(seed: &Seed) -> Client {
    let mut client = seed.client();
    client.log_in("instep", PASSWORD);
    client
}

fn sent(address: SocketAddr, request: &[u8]) -> TcpStream {
    let mut socket = Client::connect(address).into_socket();
    socket.write_all(request).unwrap();
    socket
}

#[test]
fn strangers_who_send_the_largest_reconciliation_and_never_read() {
    let seed = Seed::start_with(ITEMS, mirror().set("limits.timeout_seconds", 5));
    let (mut block, id) = (Vec::new(), item(0).id);
    for range in Range::ALL.split(12) {
        wire::write_list(&mut block, range, 33);
        for last in 0..33 {
            let mut key = range.first().to_bytes();
            key[31] = last;
            wire::write_item(&mut block, &Item { key: Key::from_bytes(key), id: id.clone() });
        }
    }
    let request = Request::block("XUN-RECONCILE", block);
    let bytes = request.to_bytes();
    assert!(bytes.len() > 14 << 20);
    let (mut peer, address) = (peer_of(&seed), seed.engine.address());

    let strangers: Vec<_> = scope(|scope| {
        let strangers: Vec<_> = (0..256).map(|_| scope.spawn(|| sent(address, &bytes))).collect();
        assert_eq!(peer.send(&request).expect(295).lines().len(), 4096 + seed.manifests);
        strangers.into_iter().map(|stranger| stranger.join().unwrap()).collect()
    });

    drop(strangers);
    assert_within_budget(&seed.daemon);
}

#[test]
fn strangers_who_read_the_whole_list_slowly_while_manifests_arrive() {
    let (seed, arriving) = (Seed::start(ITEMS), profiles(0..64 * 500));
    let request = Request::block("XUN-RECONCILE", format!("{:064} end L 0\r\n", 0)).to_bytes();
    let mut peer = peer_of(&seed);
    let mut strangers = Vec::new();
    for manifests in arriving.chunks(500) {
        strangers.push(sent(seed.engine.address(), &request));
        assert!(peer.take_this(manifests).iter().all(|reply| reply.code() == 239));
        sleep(Duration::from_millis(200));
    }

    scope(|scope| {
        for stranger in strangers {
            scope.spawn(move || {
                let answer = Reply::read(&mut BufReader::new(stranger)).unwrap().expect(295);
                let mut lines = answer.data().split(|&byte| byte == b'\n');
                let stated = str::from_utf8(lines.next().unwrap()).unwrap().split_whitespace().last();
                let stated: usize = stated.unwrap().parse().unwrap();
                assert!(stated >= ITEMS && stated + 1 == lines.count());
            });
        }
    });
    assert_within_budget(&seed.daemon);
}

#[test]
fn strangers_who_ask_for_the_largest_manifests_and_never_read() {
    let seed = Seed::start_with(ITEMS, mirror().set("limits.timeout_seconds", 5));
    let large =
        |number| Author::new(number).key_bound("names", "channel").set("title", "x".repeat(60_000)).sign();
    let manifests = in_parallel(0..256, large);
    assert!(peer_of(&seed).take_this(&manifests).iter().all(|reply| reply.code() == 239));
    let groups: String = manifests.iter().map(|manifest| format!("{}\r\n", manifest.group)).collect();
    let lookups = Request::block("XUN-MANIFESTS", groups).to_bytes().repeat(8);
    let reads: String = manifests.iter().map(|manifest| format!("ARTICLE {}\r\n", manifest.id)).collect();

    let strangers: Vec<_> = (0..127)
        .flat_map(|_| [sent(seed.engine.address(), &lookups), sent(seed.engine.address(), reads.as_bytes())])
        .collect();
    sleep(Duration::from_secs(8));

    assert!(peer_of(&seed).missing(&manifests).is_empty());
    drop(strangers);
    assert_within_budget(&seed.daemon);
}

#[test]
fn strangers_who_ask_for_the_largest_file_and_never_read() {
    let (mut engine, mut home) = (Engine::new(), Node::new("home"));
    let group = Author::new(1).group("pictures").with_files().sign();
    home.carry_files().peer(engine.as_peer().passive()).start();
    home.post(&group);
    let request = format!("BLOB {}\r\n", home.post_files(&group, 0..1, 1_000_000)[0].1.id).repeat(4);
    let daemon = engine.home(&home).listen().set("limits.timeout_seconds", 5).daemon();
    daemon.wait_until_ready();

    let strangers: Vec<_> = (0..256).map(|_| sent(engine.address(), request.as_bytes())).collect();
    daemon.wait_for_metric("instep_blobs_total", &[("source", "home")], |served| served >= 12.0);

    drop(strangers);
    assert_within_budget(&daemon);
}

#[test]
fn repair_requests_of_very_short_ids() {
    let mut engine = mirror();
    let endpoint = engine.serve_repairs();
    let seed = Seed::start_with(ITEMS, &mut engine);
    let ids = vec![""; 650_000];
    let round = json!({ "target": "news:*", "message": { "ranges": [{ "kind": "idlist", "range": {}, "ids": ids }] } });
    let requests =
        [("/negentropy", round.to_string()), ("/articles/by-id", json!({ "ids": ids }).to_string())];

    scope(|scope| {
        for (path, body) in requests.iter().cycle().take(32) {
            scope.spawn(|| {
                assert_eq!(http(endpoint.address(), "POST", path, "application/json", body).0, 200)
            });
        }
        assert_eq!(seed.daemon.get("/-/healthy").0, 200);
    });

    assert_within_budget(&seed.daemon);
}
