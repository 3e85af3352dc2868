//! Logins, permissions and TLS.

use super::{FEED_PASSWORD, assert_prints, engine_between, pair};
use crate::support::{Client, Engine, Inn, Node, plain_articles};

#[test]
fn passwords_are_given_to_home_and_peers() {
    let (mut engine, home, bob) = pair();
    let articles = plain_articles(0..2);
    engine.sync();
    home.load(&articles[..1]);
    bob.load(&articles[1..]);
    for (inn, password) in [(&home, "homes"), (&bob, "bobs")] {
        inn.feeders(&format!("password: {password}")).control(&["reload", "incoming.conf", "test"]);
    }
    assert_prints(&engine, &["doctor"], 1, "home does not let the engine stream");
    assert_prints(engine.set("home.password", "homes"), &["doctor"], 1, "does not take us for a peer");
    assert_eq!(engine.sync().peer("bob").backlog, 1);

    engine.peer(bob.as_peer().set("password", "bobs")).sync();
    assert!(home.holds(&articles) && bob.holds(&articles));
}

#[test]
fn a_peer_that_will_not_list_or_talk_is_named_with_the_cause() {
    let (engine, _home, bob) = pair();
    bob.readers("access: R");
    let error = engine.failing_sync().peer("bob").error.clone().unwrap();
    assert!(error.contains("NEWNEWS switched off"), "{error}");
    assert_prints(&engine, &["doctor"], 1, "allownewnews");

    bob.readers("reject_with: \"no readers\"");
    assert_prints(&engine, &["doctor"], 1, "no readers");
}

#[test]
fn the_two_kinds_of_network_are_not_mixed() {
    let (mut engine, inn, mut node) = (Engine::new(), Inn::started("inn"), Node::new("node"));
    node.peer(engine.as_peer().passive()).start();
    engine.home(&node).peer(inn.as_peer());
    assert_prints(&engine, &["doctor"], 1, "speaks plain NNTP and home does not");
    engine.failing_sync();

    let mut engine = Engine::new();
    engine.set("home.address", inn.address().to_string()).peer(node.as_peer());
    assert_prints(&engine, &["doctor"], 1, "speaks Unseenet and home does not");
}

#[test]
fn strangers_do_not_read_with_the_rights_of_the_engines_address() {
    let (mut engine, home, _bob) = pair();
    home.load(&plain_articles(0..1));
    let daemon = engine.listen().set("home.feed_password", FEED_PASSWORD).daemon();
    daemon.wait_until_ready();
    let mut client = Client::connect(engine.address());
    for command in ["ARTICLE <n0@example.test>", "NEWNEWS * 20200101 000000 GMT", "CHECK <a@b>"] {
        client.command(command).expect(480);
    }
    client.command("LIST").expect(500);
    client.command("AUTHINFO USER home");
    client.command("AUTHINFO PASS wrong").expect(481);
    client.log_in("home", FEED_PASSWORD);
    client.command("ARTICLE <n0@example.test>").expect(220);
}

#[test]
fn tls_needs_a_certificate_that_is_trusted_and_names_the_host() {
    let (mut home, mut bob) = (Inn::started("home"), Inn::started("bob"));
    let ((home_tls, home_ca), (bob_tls, bob_ca)) = (home.start_tls(), bob.start_tls());
    let mut engine = engine_between(&home, &bob);
    engine.set("home.address", format!("nntps://{home_tls}")).set_path("home.ca_file", &home_ca);
    engine.set("home.transit_address", home.address().to_string());

    let peer = bob.as_peer().at(format!("nntps://{bob_tls}"));
    let trusting = |file: &std::path::Path| peer.clone().set("ca_file", file.to_str().unwrap());
    let misnamed = trusting(&bob_ca).at(format!("nntps://localhost:{}", bob_tls.port()));
    for untrusted in [peer.clone(), trusting(&home_ca), misnamed] {
        let error = engine.peer(untrusted).failing_sync().peer("bob").error.clone().unwrap();
        assert!(error.contains("invalid peer certificate"), "{error}");
    }

    let articles = plain_articles(0..200);
    bob.load(&articles);
    engine.peer(trusting(&bob_ca)).sync();
    assert!(home.holds(&articles));
    engine.env("SSL_CERT_FILE", bob_ca.to_str().unwrap()).peer(peer).sync();
}
