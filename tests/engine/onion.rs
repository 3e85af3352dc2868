//! Reaching an onion service through SOCKS5.

use crate::pair::Pair;
use crate::support::{Engine, OnionProxy, Peer, Port, profiles};

const ONION: &str = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbd.onion";

fn reach_bob_at(address: &str, pair: &mut Pair) -> OnionProxy {
    let proxy = OnionProxy::to(pair.bob.address());
    pair.engine.set("socks", proxy.address().to_string()).peer(pair.bob.as_peer().at(address));
    proxy
}

#[test]
fn syncs_through_microsocks() {
    let mut pair = Pair::start();
    let proxy = reach_bob_at(&format!("{ONION}:119"), &mut pair);
    pair.home.load(&profiles(0..50));
    pair.bob.load(&profiles(50..100));

    pair.engine.sync();

    pair.assert_in_step();
    assert!(proxy.log().contains(&format!("connected to {}", pair.bob.address())), "{}", proxy.log());
}

#[test]
fn the_name_reaches_the_proxy_unresolved() {
    let mut pair = Pair::start();
    let proxy = reach_bob_at(ONION, &mut pair);

    pair.engine.sync();

    let mut requested = proxy.requested();
    requested.dedup();
    assert_eq!(requested, [format!("{ONION}:119")]);
}

#[test]
fn an_onion_address_without_a_proxy_is_a_configuration_error() {
    let mut engine = Engine::new();
    let home = Port::reserve();
    engine.set("home.address", home.address().to_string()).peer(Peer::new("bob", ONION));

    engine.run(&["sync"]).exits_with(2).assert_says("socks");
}
