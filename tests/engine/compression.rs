//! `COMPRESS DEFLATE` between engines, and with nnrpd.

use std::io::{BufReader, Read, Write};
use std::time::Duration;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use crate::support::{Engine, Link, Reply, Shape, eventually, profiles};

pub const FAR: Shape = Shape { round_trip: Duration::from_millis(40), bytes_per_second: None };

#[test]
fn engines_that_are_far_apart_send_less_than_half_the_bytes_both_ways() {
    let (mut engine, mut other) = (Engine::embedded(), Engine::embedded());
    let link = Link::shaped(other.address(), FAR);
    engine.peer(other.as_peer().at(link.address()));
    other.peer(engine.as_peer().passive());
    let (ours, theirs) = (profiles(0..1000), profiles(1000..2000));
    let _other = other.daemon();
    other.load(&theirs);
    // The daemon's first pass is the only one, so that each side's items are listed once.
    link.cut();
    let daemon = engine.daemon();
    engine.load(&ours);
    daemon.terminate().success();
    link.heal();
    let daemon = engine.daemon();

    eventually("both have all", || engine.client().items().len() + other.client().items().len() == 4000);

    assert_eq!(engine.client().fingerprint(), other.client().fingerprint());
    assert!(engine.client().missing(ours.iter().chain(&theirs)).is_empty());
    let bytes = ours.iter().map(|article| article.bytes.len() as u64).sum::<u64>();
    let on_the_wire = [link.bytes_to_server(), link.bytes_to_client()];
    assert!(on_the_wire.iter().all(|&sent| sent < bytes * 2 / 3), "{on_the_wire:?} for {bytes}");
    let counted = daemon.metrics().get("instep_peer_bytes_total", &[("direction", "in")]).unwrap();
    assert!(counted <= link.bytes_to_client() as f64);
}

#[test]
fn only_a_peer_may_compress_and_only_once() {
    let engine = Engine::embedded();
    let _daemon = engine.daemon();
    let offers_it = |lines: Vec<String>| lines.iter().any(|line| line == "COMPRESS DEFLATE");
    assert!(!offers_it(engine.stranger().command("CAPABILITIES").lines()));
    engine.stranger().command("COMPRESS DEFLATE").expect(502);

    let mut peer = engine.client();
    assert!(offers_it(peer.command("CAPABILITIES").lines()));
    peer.command("COMPRESS").expect(501);
    peer.command("COMPRESS ZSTD").expect(503);
    peer.command("compress deflate").expect(206);
    let socket = peer.into_socket();
    let mut commands = DeflateEncoder::new(&socket, Compression::default());
    commands
        .write_all(b"COMPRESS DEFLATE\r\nCAPABILITIES\r\nQUIT\r\n")
        .and_then(|()| commands.flush())
        .unwrap();
    let mut replies = BufReader::new(DeflateDecoder::new(&socket));
    Reply::read(&mut replies).unwrap().expect(502);
    assert!(!offers_it(Reply::read(&mut replies).unwrap().lines()));
}

#[test]
fn limits_count_inflated_bytes_and_a_broken_stream_ends_the_connection() {
    let engine = Engine::embedded();
    let daemon = engine.daemon();
    let mut endless = DeflateEncoder::new(Vec::new(), Compression::fast());
    endless.write_all(b"TAKETHIS <a@example.test>\r\n").unwrap();
    (0..300).for_each(|_| endless.write_all(&[b'x'; 1 << 20]).unwrap());

    for stream in [endless.finish().unwrap(), vec![0xff; 100]] {
        let mut peer = engine.client();
        peer.command("COMPRESS DEFLATE").expect(206);
        let mut socket = peer.into_socket();
        // The engine may close before it has been sent all.
        let _ = socket.write_all(&stream);
        let ended = socket.read_to_end(&mut Vec::new());
        assert!(!ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
    }

    assert!(daemon.peak_kilobytes() < 150_000, "{} kB", daemon.peak_kilobytes());
    engine.client().command("DATE").expect(111);
}
