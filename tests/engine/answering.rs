//! What the listener tells anyone.

use data_encoding::BASE32_NOPAD;
use instep::reconcile::Item;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::clocked::Clocked;
use crate::support::{Author, Client, Engine, Node, Reply, Request, eventually, profiles};

fn block<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> String {
    lines.into_iter().map(|line| format!("{}\r\n", line.as_ref())).collect()
}

fn recorded_lines(lines: &Value) -> String {
    block(lines.as_array().unwrap().iter().map(|line| line.as_str().unwrap()))
}

fn recorded_items(case: &Value) -> Vec<Item> {
    let item = |group: &str, id: &str| Item::of(group, id.parse().unwrap());
    let text = |seed: String, length| BASE32_NOPAD.encode(&Sha256::digest(seed))[..length].to_lowercase();
    let generated = |n| {
        let (owner, id) = (text(format!("g{n}"), 16), text(format!("m{n}"), 32));
        item(&format!("profile@{owner}"), &format!("<{id}@unseenet>"))
    };
    match case["items"].as_array() {
        Some(items) => items.iter().map(|i| item(i[0].as_str().unwrap(), i[1].as_str().unwrap())).collect(),
        None => (0..case["item_count"].as_u64().unwrap()).map(generated).collect(),
    }
}

#[test]
fn reconciles_over_the_socket_as_recorded() {
    let engine = Engine::embedded();
    let daemon = Clocked::start(&engine);
    // One connection for all, since it has to stay usable after a 501.
    let mut client = Client::connect(daemon.address.unwrap());
    for line in include_str!("../vectors/reconcile.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        // No articles exist for these items, so they go straight into the index, as when they were recorded.
        *daemon.handles.context.home.index().write() = recorded_items(&case).into_iter().collect();
        let bound = |at: u64| format!("{:04x}{:060}", at * 8, 0);
        let request = match case["request_ranges"].as_u64() {
            Some(count) => {
                block((0..count).map(|at| format!("{} {} F {:032} 0", bound(at), bound(at + 1), 0)))
            }
            None => recorded_lines(&case["request"]),
        };
        let (reply, name) = (client.send(&Request::block("XUN-RECONCILE", request)), &case["name"]);
        assert_eq!(reply.code(), case["status"], "{name}");
        match case["reply_sha256"].as_str() {
            Some(hash) => assert_eq!(hex::encode(Sha256::digest(reply.data())), hash, "{name}"),
            None => assert_eq!(block(reply.lines()), recorded_lines(&case["reply"]), "{name}"),
        }
    }
}

/// The code and the lines. Only the wording of a status line is a server's own.
fn substance(reply: Reply) -> (u16, Vec<u8>) {
    let mut octets = reply.to_bytes();
    (reply.code(), octets.split_off(reply.status.len()))
}

#[test]
fn answers_as_a_real_node_with_the_same_state_does() {
    let (mut node, mut beside, embedded) = (Node::new("home"), Engine::new(), Engine::embedded());
    node.peer(beside.as_peer().passive()).start();
    beside.home(&node).take_calls();
    let _daemons = [beside.daemon(), embedded.daemon()];
    // Enough for a listing that is streamed in several pieces.
    let state = profiles(0..700);
    node.load(&state);
    embedded.load(&state);

    let [first, second, absent] = [&state[0], &state[1], &Author::new(9999).profile().sign()];
    let reconcile = |ranges: &[String]| Request::block("XUN-RECONCILE", block(ranges));
    let look_up = |lines: &[&str]| Request::block("XUN-MANIFESTS", block(lines));
    let bound = |start: &str| format!("{start:0<64}");
    let mut requests = vec![
        reconcile(&[format!("{} end L 0", bound(""))]),
        reconcile(&[format!("{} end F {:032} 0", bound(""), 0)]),
        reconcile(&[
            format!("{} {} F {:032} 1", bound("013"), bound("0f7"), 0),
            format!("{} {} F {:032} 1", bound("2"), bound("a0001"), 0),
            format!("{} end L 0", bound("ff")),
        ]),
        reconcile(&["nonsense".into()]),
        look_up(&[&first.group, &format!("{} {}", second.group, second.id), &absent.group]),
        look_up(&[&format!("{} {}", first.group, second.id)]),
        look_up(&[&first.group, &first.group]),
        look_up(&[]),
    ];
    for verb in ["ARTICLE", "HEAD", "BODY", "STAT"] {
        requests.extend([first, absent].map(|article| Request::line(format!("{verb} {}", article.id))));
    }
    let lines = [
        &format!("GROUP {}", absent.group),
        &format!("GROUP {}", first.group),
        "ARTICLE 1",
        "STAT 2",
        &format!("HDR Newsgroups {}", first.id),
        &format!("NEWNEWS {} 20200101 000000 GMT", first.group),
        "NEWNEWS * 20990101 000000 GMT",
        "NEWNEWS *",
        "MODE STREAM",
        "FROBNICATE",
        "QUIT",
    ];
    requests.extend(lines.map(Request::line));

    // A server adds `Path` for its readers, and the relay passes that on. The embedded store adds nothing.
    for (engine, mut direct) in [(&beside, Client::connect(node.address())), (&embedded, node.client())] {
        let expected: Vec<_> = direct.pipeline(&requests).into_iter().map(substance).collect();
        eventually("the index is current", || engine.client().items().len() == state.len());
        let replies = engine.stranger().pipeline(&requests);
        for ((request, reply), expected) in requests.iter().zip(replies).zip(&expected) {
            let status = reply.status.clone();
            assert!(substance(reply) == *expected, "{}: {status}, not as {}", request.line, expected.0);
        }
    }
}

#[test]
fn a_port_alone_means_loopback() {
    let mut engine = Engine::embedded();
    let daemon = Clocked::start(engine.set("listen", "0"));
    assert!(daemon.address.unwrap().ip().is_loopback());
}

#[test]
fn says_what_it_is_and_can_do() {
    let mut engine = Engine::embedded();
    engine.set("name", "mirror");
    let _daemon = Clocked::start_at(&engine, 1_800_000_000);
    let mut client = engine.stranger();
    assert_eq!(client.greeting.code(), 201);
    assert_eq!(client.command("date").status, "111 20270115080000");
    client.command("MODE READER").expect(201);
    assert!(client.command("HELP").expect(100).lines().concat().contains("XUN-RECONCILE"));
    client.command(&"X".repeat(600)).expect(501);

    let capabilities = client.command("CAPABILITIES").expect(101).lines();
    assert_eq!(capabilities[0], "VERSION 2");
    for line in ["STREAMING", "NEWNEWS", "UNSEENET-RECONCILE 1", "UNSEENET-MINPOW 6", "UNSEENET-MINRIPE -"] {
        assert!(capabilities.iter().any(|said| said == line), "{line}");
    }
    for (capability, command) in
        [("POST", "POST"), ("OVER", "OVER"), ("WATCH", "XUN-WATCH"), ("READER", "NEXT")]
    {
        assert!(!capabilities.concat().contains(capability), "{capability}");
        client.command(command).expect(500);
    }

    let info: Value = serde_json::from_slice(client.command("LIST UNSEENET.NODEINFO").data()).unwrap();
    assert_eq!((&info["name"], &info["node_key"]), (&"mirror".into(), &engine.key().into()));
    assert_eq!(info["policy"]["state_only"], true);
}
