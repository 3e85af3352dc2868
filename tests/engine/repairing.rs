//! Repairing the articles that lie below the cursor.

use data_encoding::BASE64;
use instep::protocol::{DAY, HOUR};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{
    Article, Author, Daemon, EndlessEndpoint, Engine, Link, Node, OnionProxy, Peer, Port, PretendClock,
    eventually, http,
};

/// Two servers, each behind an engine. Bob's serves, and ours asks.
struct Nodes {
    home: Node,
    engine: Engine,
    bob: Node,
    bobs_engine: Engine,
    endpoint: Port,
    author: Author,
    group: Article,
}

impl Nodes {
    fn start() -> Self {
        let (mut home, mut engine) = (Node::new("home"), Engine::new());
        let (mut bob, mut bobs_engine) = (Node::new("bob"), Engine::new());
        home.peer(engine.as_peer().passive()).start();
        bob.peer(bobs_engine.as_peer().passive()).peer(engine.as_peer_named("alice").passive()).start();
        let endpoint =
            bobs_engine.home(&bob).listen().peer(engine.as_peer_named("alice").passive()).serve_repairs();
        let url = format!("http://{}", endpoint.address());
        engine.home(&home).peer(bobs_engine.as_peer_named("bob").set("url", url));
        let author = Author::new(1);
        let group = author.group("talk").aged(60).sign();
        let nodes = Self { home, engine, bob, bobs_engine, endpoint, author, group };
        nodes.load_both([&nodes.group]);
        nodes
    }

    fn load_both<'a>(&self, articles: impl IntoIterator<Item = &'a Article> + Clone) {
        self.home.load(articles.clone());
        self.bob.load(articles);
    }

    fn bob_as_peer(&self) -> Peer {
        self.bobs_engine.as_peer_named("bob").set("url", format!("http://{}", self.endpoint.address()))
    }

    fn serve(&self) -> Daemon {
        let daemon = self.bobs_engine.daemon();
        daemon.wait_until_ready();
        daemon
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let (status, answer) =
            http(self.endpoint.address(), "POST", path, "application/json", &body.to_string());
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str(&answer).unwrap()
    }

    /// The ids that bob's endpoint has for a target.
    fn served(&self, target: &str) -> Vec<String> {
        let everything = json!({ "ranges": [{ "kind": "idlist", "range": {}, "ids": [] }] });
        let answer = self.post("/negentropy", &json!({ "target": target, "message": everything }));
        serde_json::from_value(answer["ranges"][0]["ids"].clone()).unwrap()
    }
}

fn digest(article: &Article) -> String {
    hex::encode(Sha256::digest(&article.id))
}

/// The acceptance test of Freedback's ADR 0017.
fn transfers_exactly_the_five_backdated_posts(nodes: &Nodes, way: &str) {
    let Nodes { home, engine, bob, author, group, .. } = nodes;
    nodes.load_both(&author.old_posts(group, 1, 0..500));
    let _daemon = nodes.serve();
    assert_eq!(engine.repair_from("bob").fetched, 0);

    let backdated: Vec<_> =
        (0..5).flat_map(|n| author.old_posts(group, 10 * i64::from(n) + 1, 500 + n..501 + n)).collect();
    bob.load(&backdated);
    bob.backdate_arrivals(3);
    eventually("bob's engine has heard of them", || nodes.served("news:*").len() == 506);
    assert_eq!(engine.sync_with("bob").peer("bob").fetched, 0, "the cursor is blind to them");

    let repair = engine.repair_from("bob");
    assert_eq!((repair.way.as_str(), repair.finished, repair.fetched), (way, true, 5));
    assert!(repair.rounds < 10);
    home.assert_has(&backdated);

    let daemon = engine.daemon();
    assert_eq!(engine.repair_from("bob").fetched, 0);
    assert_eq!(daemon.metrics().get("instep_repairs_total", &[("way", way)]), Some(1.0));
    assert!(daemon.stderr().lines().any(|line| line.contains("repaired") && line.contains(way)));
    assert!(engine.run(&["status"]).success().stdout.contains(&format!("by {way}")));
}

#[test]
fn five_backdated_posts_come_through_the_endpoint() {
    transfers_exactly_the_five_backdated_posts(&Nodes::start(), "negentropy");
}

#[test]
fn five_backdated_posts_come_from_a_real_server_by_the_fallback() {
    let mut nodes = Nodes::start();
    nodes.engine.peer(nodes.bob.as_peer());
    transfers_exactly_the_five_backdated_posts(&nodes, "listing");
}

#[test]
fn what_only_we_have_is_offered_and_an_onion_url_goes_through_socks() {
    const ONION: &str = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbd.onion:1121";
    let mut nodes = Nodes::start();
    let (proxy, bob) = (OnionProxy::to(nodes.endpoint.address()), nodes.bob_as_peer());
    nodes.engine.set("socks", proxy.address().to_string()).peer(bob.set("url", format!("http://{ONION}")));
    let Nodes { home, engine, bob, author, group, .. } = &nodes;
    let (ours, local) = (author.old_posts(group, 20, 0..3), author.group("house").set("local", true).sign());
    let private = author.post(&local, "Only here");
    home.load(&ours);
    [&local, &private].into_iter().for_each(|article| home.post(article));
    home.backdate_arrivals(3);
    let _daemon = nodes.serve();
    engine.sync_with("bob");
    bob.assert_lacks(&ours);

    assert_eq!(engine.repair_from("bob").way, "negentropy");
    bob.assert_has(&ours);
    bob.assert_lacks([&local, &private]);
    assert_eq!(proxy.requested()[0], ONION);
}

#[test]
fn what_home_has_withdrawn_or_would_not_hold_stays_away() {
    let mut nodes = Nodes::start();
    nodes.home.set("node.retention_days", 30).set("node.excludes", "noise@*").start();
    let (link, endpoint) = (Link::to(nodes.bobs_engine.address()), Link::to(nodes.endpoint.address()));
    // Bob is sent nothing, and so never learns of the withdrawals.
    let bob = nodes.bob_as_peer().at(link.address()).set("groups", "");
    nodes.engine.peer(bob.clone().set("url", format!("http://{}", endpoint.address())));
    let Nodes { home, engine, author, group, .. } = &nodes;
    let posts = author.old_posts(group, 5, 0..4);
    nodes.load_both(&posts);
    home.load([&author.cancel(&posts[0]), &author.edit(&posts[1])]);
    let (noise, expired) = (author.group("noise").aged(60).sign(), author.old_posts(group, 40, 0..3));
    nodes.bob.load([&noise].into_iter().chain(&author.old_posts(&noise, 5, 0..3)).chain(&expired));
    nodes.bob.backdate_arrivals(35);
    let _daemon = nodes.serve();
    assert_eq!(engine.repair_from("bob").fetched, 0);

    // These two the inventory has known.
    home.load([&author.cancel(&posts[2]), &author.edit(&posts[3])]);
    let before = endpoint.bytes_to_client();
    assert_eq!(engine.repair_from("bob").fetched, 0);
    let lists_and_headers = 1000;
    assert!(endpoint.bytes_to_client() - before < lists_and_headers, "an article was downloaded again");
    nodes.engine.peer(bob.without("url"));
    assert_eq!(nodes.engine.repair_from("bob").fetched, 0);
    nodes.home.assert_lacks(posts.iter().chain(&expired));
    assert_eq!(link.commands.count("ARTICLE"), 0);
}

#[test]
fn the_endpoint_is_bounded_and_serves_no_local_group() {
    let nodes = Nodes::start();
    let Nodes { bob, author, group, endpoint, .. } = &nodes;
    let (local, danish) =
        (author.group("dk.house").set("local", true).sign(), author.group("dk.snak").sign());
    let private = author.post(&local, "Only here");
    [&local, &private, &danish].into_iter().for_each(|article| bob.post(article));
    let large: Vec<_> = (0..40).map(|n| author.post(group, &format!("{n:0900}\r\n").repeat(60))).collect();
    bob.load(&large);
    let daemon = nodes.serve();

    let get = |path| http(endpoint.address(), "GET", path, "text/plain", "");
    assert!(get("/.well-known/freedback").1.contains("\"negentropy\""));
    assert_eq!((get("/metrics").0, daemon.get("/.well-known/freedback").0), (404, 404));
    assert_eq!(nodes.served("news:dk.*"), [digest(&danish)]);
    assert_eq!(nodes.served("news:*").len(), 42);
    assert!(nodes.served("https://example.org/").is_empty());

    let asked: Vec<_> = [&local, &private].into_iter().chain(&large).map(digest).collect();
    let (mut rest, mut received, mut pages) = (&asked[..], Vec::new(), 0);
    while !rest.is_empty() {
        let page = nodes.post("/articles/by-id", &json!({ "ids": rest }));
        let decode = |copy: &Value| BASE64.decode(copy["article"].as_str().unwrap().as_bytes()).unwrap();
        received.extend(page["articles"].as_array().unwrap().iter().map(decode));
        (rest, pages) = (&rest[page["answered"].as_u64().unwrap() as usize..], pages + 1);
    }
    assert!(pages > 1 && received.iter().eq(large.iter().map(|post| &post.bytes)));
    let too_large = " ".repeat((2 << 20) + 1);
    assert_eq!(http(endpoint.address(), "POST", "/negentropy", "application/json", &too_large).0, 413);
}

#[test]
fn a_url_that_advertises_nothing_means_the_fallback() {
    let mut nodes = Nodes::start();
    let bob = nodes.bob_as_peer().set("url", format!("http://{}/elsewhere", nodes.endpoint.address()));
    let _daemon = nodes.serve();
    assert_eq!(nodes.engine.peer(bob).repair_from("bob").way, "listing");
}

#[test]
fn the_endpoint_shares_no_port_with_the_metrics() {
    let mut engine = Engine::new();
    let address = engine.serve_repairs().address().to_string();
    engine.set("http", address).run(&["check-config"]).exits_with(2).assert_says("different ports");
}

/// The way of the repair, if any, in a pass after each of these pauses.
fn repairs_after(engine: &Engine, pauses: &[i64]) -> Vec<Option<(&'static str, bool)>> {
    let running = engine.in_process(PretendClock::new());
    // Past the next pull, in case there has been one already.
    running.clock.advance(2 * HOUR);
    running.until_pulled("bob");
    let pass = |&pause: &i64| {
        running.clock.advance(pause);
        running.until_pulled("bob");
        let repair = running.status("bob").repair.filter(|repair| repair.at == running.clock.now());
        repair.map(|repair| (repair.way.label(), repair.finished))
    };
    pauses.iter().map(pass).collect()
}

#[test]
fn the_endpoint_is_asked_daily() {
    let nodes = Nodes::start();
    let _daemon = nodes.serve();
    let done = Some(("negentropy", true));
    assert_eq!(repairs_after(&nodes.engine, &[DAY + HOUR, DAY + HOUR]), [done, done]);
}

#[test]
fn a_partial_node_lists_weekly_for_the_groups_that_it_cannot_ask_the_endpoint_about() {
    let mut nodes = Nodes::start();
    let _daemon = nodes.serve();
    let [searched, listed] = ["negentropy", "listing"].map(|way| Some((way, true)));
    let repairs = repairs_after(nodes.engine.set("key_bound", vec!["0"]), &[6 * DAY, DAY, DAY]);
    assert_eq!(repairs, [searched, listed, searched]);
}

#[test]
fn a_peer_whose_endpoint_is_down_is_listed_weekly() {
    let mut nodes = Nodes::start();
    nodes.engine.peer(nodes.bob.as_peer().set("url", format!("http://{}", nodes.endpoint.address())));
    assert_eq!(repairs_after(&nodes.engine, &[6 * DAY, DAY, 2 * DAY]), [None, Some(("listing", true)), None]);
}

#[test]
fn running_out_of_rounds_is_unfinished_and_does_not_put_the_listing_off() {
    let (mut nodes, endless) = (Nodes::start(), EndlessEndpoint::start());
    nodes.engine.peer(nodes.bob.as_peer().set("url", endless.url()));
    nodes.engine.run(&["sync", "--repair"]).success().assert_says("unfinished");
    let expected = [Some(("negentropy", false)), Some(("listing", true))];
    assert_eq!(repairs_after(&nodes.engine, &[3 * DAY, 5 * DAY]), expected);
}
