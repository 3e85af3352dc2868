//! Logging in to the listener, and the limits on those who have not.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use instep::protocol::SecretKey;

use crate::pair::Pair;
use crate::support::{Author, Engine, PATIENCE, Peer, Request, eventually};

#[test]
fn only_the_right_key_or_password_makes_a_peer() {
    let (known, unknown) = (SecretKey::from_seed([1; 32]), SecretKey::from_seed([2; 32]));
    let mut engine = Engine::embedded();
    engine.peer(Peer::new("bob", engine.address()).set("key", known.public().to_string()).passive());
    let _daemon = engine.daemon();
    let profile = Author::new(1).profile().sign();

    let mut client = engine.stranger();
    client.command("XUN-PEER-PROOF ed25519:x").expect(482);
    client.command("AUTHINFO PASS caller").expect(482);
    client.prove(&unknown).expect(481);
    let challenge = client.challenge(&known);
    assert_eq!(challenge.server.to_string(), engine.key());
    client.command(&format!("XUN-PEER-PROOF {}", challenge.prove(&unknown))).expect(481);
    client.command(&format!("XUN-PEER-PROOF {}", challenge.prove(&known))).expect(482);
    client.command(&format!("CHECK {}", profile.id)).expect(480);
    client.command(&format!("IHAVE {}", profile.id)).expect(480);
    assert_eq!(client.push(&profile), 480);
    client.command("AUTHINFO USER caller").expect(381);
    client.command("AUTHINFO PASS wrong").expect(481);
    assert!(client.try_send(&Request::line("DATE")).is_err(), "the third failure ends the connection");
    assert!(!engine.has(&profile));

    let mut client = engine.stranger();
    client.prove(&known).expect(281);
    assert_eq!(client.push(&profile), 239);
}

#[test]
fn rounds_and_lookups_are_limited_for_strangers_only() {
    let engine = Engine::embedded();
    let _daemon = engine.daemon();
    let round = Request::block("XUN-RECONCILE", format!("{:064} end L 0\r\n", 0));
    let lookup = Request::block("XUN-MANIFESTS", "profile@aaaaaaaaaaaaaaaa\r\n");
    let (mut stranger, mut peer) = (engine.stranger(), engine.client());
    for (request, allowed, code) in [(&lookup, 60, 296), (&round, 64, 295)] {
        for _ in 0..allowed {
            stranger.send(request).expect(code);
            peer.send(request).expect(code);
        }
        stranger.send(request).expect(400);
        peer.send(request).expect(code);
    }
    assert!(stranger.try_send(&Request::line("DATE")).is_err());
}

#[test]
fn a_request_past_the_size_limit_is_refused_and_the_connection_stays_usable() {
    let engine = Engine::embedded();
    let _daemon = engine.daemon();
    let mut stranger = engine.stranger();
    let line = format!("{}\r\n", "0".repeat(1022));
    stranger.send(&Request::block("XUN-RECONCILE", line.repeat(16 * 1024 + 1))).expect(501);
    stranger.command("DATE").expect(111);
}

#[test]
fn peers_get_in_when_strangers_have_taken_every_place_and_the_whole_rate() {
    let (mut engine, mut other) = (Engine::embedded(), Engine::embedded());
    engine.set("limits.reader_connections", 2).set("limits.reader_commands_per_second", 1);
    engine.peer(other.as_peer().passive());
    other.peer(engine.as_peer());
    let daemon = engine.daemon();

    let mut seated = [engine.stranger(), engine.stranger()];
    engine.stranger().command("DATE").expect(400);
    // More than the lobby holds.
    let _waiting: Vec<_> = (0..300).map(|_| engine.stranger()).collect();
    for stranger in &mut seated {
        stranger.pipeline(&["DATE", "DATE"].map(Request::line));
    }
    daemon.wait_for_metric("instep_listener_turned_away_total", &[("reason", "rate")], |count| count > 0.0);

    // At the strangers' rate this would outlast the client's patience.
    let profile = Author::new(1).profile().sign();
    engine.load([&profile]);
    assert!(engine.client().missing(vec![&profile; 10_000]).is_empty());
    assert_eq!(other.sync_with("instep").peer("instep").accepted, 1);
}

#[test]
fn an_idle_stranger_is_sent_away_and_an_idle_peer_is_not() {
    let mut engine = Engine::embedded();
    engine.set("limits.reader_idle_seconds", 2);
    let daemon = engine.daemon();
    let (mut peer, mut stranger) = (engine.client(), engine.stranger());
    eventually("one connection is left", || {
        daemon.metrics().get("instep_listener_connections", &[]) == Some(1.0)
    });
    assert!(stranger.try_send(&Request::line("DATE")).is_err());
    peer.command("DATE").expect(111);
}

#[test]
fn a_dear_command_gets_its_turn_beside_readers_who_never_pause() {
    let mut engine = Engine::embedded();
    engine.set("limits.reader_commands_per_second", 5000);
    let daemon = engine.daemon();
    let (readers, is_done) = ([engine.stranger(), engine.stranger()], AtomicBool::new(false));
    thread::scope(|scope| {
        for mut reader in readers {
            let (is_done, commands) = (&is_done, [(); 500].map(|()| Request::line("DATE")));
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    reader.pipeline(&commands);
                }
            });
        }
        daemon
            .wait_for_metric("instep_listener_turned_away_total", &[("reason", "rate")], |count| count > 0.0);
        let listed = engine.stranger().try_send(&Request::line("NEWNEWS * 20200101 000000 GMT"));
        is_done.store(true, Ordering::Relaxed);
        listed.expect("an answer").expect(230);
    });
}

#[test]
fn one_check_of_the_index_serves_all_readers_who_waited_for_home() {
    let mut pair = Pair::start_with(|pair| _ = pair.engine.take_calls().without_peer("bob"));
    let link = pair.watch_home();
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    let mut readers: Vec<_> = (0..200).map(|_| pair.engine.stranger()).collect();
    // The index counts as current for a second.
    thread::sleep(Duration::from_secs(1));
    pair.home.freeze();
    link.commands.clear();
    let commands = daemon.metrics().get("instep_listener_commands_total", &[]).unwrap();
    thread::scope(|scope| {
        readers.iter_mut().for_each(|reader| _ = scope.spawn(|| reader.fingerprint()));
        daemon.wait_for_metric("instep_listener_commands_total", &[], |count| count >= commands + 200.0);
        pair.home.thaw();
    });
    let checks = link.commands.count("XUN-RECONCILE");
    assert!((1..=10).contains(&checks), "{checks} checks");
}

#[test]
fn clients_who_fall_silent_inside_a_request_do_not_close_the_repair_endpoint() {
    let mut engine = Engine::embedded();
    let port = engine.serve_repairs();
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    let begin = |request: &str| {
        let mut client = TcpStream::connect(port.address()).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        client.write_all(request.as_bytes()).unwrap();
        client
    };
    let unfinished =
        "POST /negentropy HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{";
    let _silent: Vec<_> = (0..100).map(|_| begin(unfinished)).collect();

    let answer = std::io::read_to_string(begin("GET /.well-known/freedback HTTP/1.0\r\n\r\n")).unwrap();

    assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
}

#[test]
fn strangers_who_do_not_read_their_files_hold_up_nobody_elses() {
    let (mut pair, group) = (
        Pair::start_with(|pair| _ = pair.home.carry_files()),
        Author::new(1).group("pictures").with_files().sign(),
    );
    pair.home.post(&group);
    let request = format!("BLOB {}", pair.home.post_files(&group, 0..1, 1_000_000)[0].1.id);
    let daemon =
        pair.engine.listen().set("limits.memory", "16 MiB").set("limits.timeout_seconds", 600).daemon();
    daemon.wait_until_ready();
    let stall = |_| {
        let mut socket = pair.engine.stranger().into_socket();
        socket.write_all(format!("{request}\r\n").repeat(20).as_bytes()).map(|()| socket).unwrap()
    };
    let _stalled: Vec<_> = (0..12).map(stall).collect();
    daemon.wait_for_metric("instep_blobs_total", &[("source", "home")], |asked| asked >= 24.0);

    assert_eq!(pair.engine.stranger().command(&request).expect(226).data().len(), 1_000_000);
}
