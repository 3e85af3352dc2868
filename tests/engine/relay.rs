//! The listener in front of a server.

use std::io::{Read, Write};
use std::net::SocketAddr;

use crate::support::{
    Answer, Article, Author, Client, Daemon, Engine, File, Link, Node, PASSPHRASE, Process, Reply, Request,
    ScriptedPeer, eventually, program,
};

struct Front {
    _daemon: Daemon,
    engine: Engine,
    home: Node,
}

impl Front {
    fn start() -> Self {
        let (mut home, mut engine) = (Node::new("home"), Engine::new());
        home.carry_files().peer(engine.as_peer().passive()).start();
        engine.home(&home).take_calls();
        engine.set_path("home.key_vault", &home.key_vault()).env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE);
        let daemon = engine.daemon();
        daemon.wait_until_ready();
        Self { _daemon: daemon, engine, home }
    }
}

/// The index may be a second behind home.
fn wait_for_one_item(address: SocketAddr) {
    eventually("the index is current", || Client::connect(address).items().len() == 1);
}

/// All that a server says after its greeting, to commands that are sent at once.
fn transcript(address: SocketAddr, commands: &str) -> String {
    let (mut socket, mut said) = (Client::connect(address).into_socket(), Vec::new());
    let mut writer = socket.try_clone().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || writer.write_all(format!("{commands}QUIT\r\n").as_bytes()).unwrap());
        socket.read_to_end(&mut said).unwrap();
    });
    String::from_utf8_lossy(&said).into_owned()
}

#[test]
fn real_clients_read_and_post_as_they_do_directly() {
    let (front, mut twin) = (Front::start(), Node::new("home"));
    twin.carry_files().start();
    let author = Author::new(1);
    let (group, profile) = (author.group("talk").with_files().sign(), author.profile().sign());
    let file = File::new(".a file");
    let posts =
        [author.post(&group, "One"), author.post(&group, ".\r\n..two"), author.post_with_file(&group, &file)];
    let held = [group.clone(), profile.clone(), author.post(&group, ".dot\r\n.\r\næøå")];

    let [direct, relayed] =
        [(&twin, twin.address()), (&front.home, front.engine.address())].map(|(node, address)| {
            node.load(&held);
            wait_for_one_item(address);
            let mut python = program("python");
            python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engine/readers.py"));
            python
                .args([&address.to_string(), &group.group, &profile.group])
                .args(posts.iter().map(Article::text));
            python.arg(String::from_utf8(file.content()).unwrap());
            Process::spawn("readers", &mut python).wait().success().stdout
        });
    for (direct, relayed) in direct.lines().zip(relayed.lines()) {
        assert_eq!(relayed, direct);
    }
    assert!(relayed.contains("forged (441"), "{relayed}");
    assert!(relayed.contains("blob True") && relayed.contains("binary (245"), "{relayed}");
    front.home.assert_has(&posts);
}

#[test]
fn pipelined_commands_get_homes_own_octets_in_order() {
    let (front, author) = (Front::start(), Author::new(1));
    let (group, profile) = (author.group("talk").sign(), author.profile().sign());
    let post = author.post(&group, &".x\r\n".repeat(5000));
    front.home.load([&group, &profile, &post]);
    wait_for_one_item(front.engine.address());
    let (name, id, key_bound) = (&group.group, &post.id, &profile.group);
    let round = format!(
        "ARTICLE\r\nLISTGROUP\r\nGROUP {name}\r\nLISTGROUP\r\nLISTGROUP {key_bound}\r\nLISTGROUP no.such\r\n\
         listgroup {name}\r\nARTICLE 2\r\nHEAD {id}\r\nBODY 9\r\nSTAT <no@such>\r\nOVER 1-\r\nXHDR Subject 1-\r\n\r\n\
         XUN-RECONCILE\r\n{:064} end L 0\r\n.\r\nXUN-MANIFESTS\r\n{key_bound}\r\n{name} {}\r\nx\r\n.\r\n\
         XUN-MANIFESTS\r\n.\r\nLIST\r\nLIST OVERVIEW.FMT\r\nLIST ACTIVE.TIMES\r\nLIST UNSEENET.NODEINFO\r\n\
         MODE READER\r\nHELP\r\nBLOB x\r\nBLOBPOST x 1\r\nFROBNICATE\r\nPOST\r\n{}.\r\nPOST\r\n{}.\r\n",
        0,
        group.id,
        group.text(),
        format!("{}\r\n", "x".repeat(998)).repeat(70),
    );
    let commands = round.repeat(10) + &"STAT 2\r\n".repeat(2000) + "NEWNEWS * 200101 000000\r\nNEWNEWS\r\n";

    let [direct, relayed] =
        [front.home.address(), front.engine.address()].map(|to| transcript(to, &commands));
    for (direct, relayed) in direct.split('\n').zip(relayed.split('\n')) {
        assert_eq!(relayed, direct);
    }
    assert_eq!(relayed.len(), direct.len());
}

#[test]
fn stays_in_step_when_home_answers_listgroup_twice() {
    let (front, author) = (Front::start(), Author::new(1));
    let group = author.group("talk").sign();
    front.home.load([&group]);
    let readers = [front.home.address(), front.engine.address()].map(|address| {
        let mut reader = Client::connect(address);
        reader.command(&format!("GROUP {}", group.group)).expect(211);
        reader.into_socket()
    });
    front.home.load([&author.removal(&group)]);
    let [direct, relayed] = readers.map(|mut socket| {
        write!(socket, "LISTGROUP {}\r\nSTAT <no@such>\r\nQUIT\r\n", group.group).unwrap();
        std::io::read_to_string(socket).unwrap()
    });
    assert_eq!(relayed, direct);
}

#[test]
fn a_reader_gains_no_rights_and_home_is_spared_reconciling() {
    let (mut home, mut engine) = (Node::new("home"), Engine::new());
    home.peer(engine.as_peer().passive()).start();
    let link = Link::to(home.address());
    let _daemon = engine.set("home.address", link.address().to_string()).take_calls().daemon();
    let (held, pushed) = (Author::new(1).profile().sign(), Author::new(2).profile().sign());
    home.load([&held]);

    let mut reader = engine.stranger();
    assert!(reader.command(&format!("HEAD {}", held.id)).lines().contains(&"Path: not-for-mail".into()));
    // Home would accept this login.
    reader.command("AUTHINFO USER loader").expect(381);
    reader.command("AUTHINFO PASS loader").expect(481);
    reader.command(&format!("CHECK {}", pushed.id)).expect(480);
    reader.command(&format!("IHAVE {}", pushed.id)).expect(480);
    assert_eq!(reader.push(&pushed), 480);
    reader.command(&format!("STAT 1\rIHAVE {}", pushed.id)).expect(501);
    assert_eq!(link.commands.count("AUTHINFO"), 0);
    link.commands.assert_never_offered([&pushed]);

    wait_for_one_item(engine.address());
    link.commands.clear();
    let round = || Request::block("XUN-RECONCILE", format!("{:064} end L 0\r\n", 0));
    let rounds: Vec<_> = std::iter::repeat_with(round).take(60).collect();
    assert!(reader.pipeline(&rounds).iter().all(|reply| reply.lines().len() == 2));
    assert!(link.commands.count("XUN-RECONCILE") < rounds.len() / 2);
}

#[test]
fn a_real_peer_pushes_with_the_key_that_it_knew_and_through_our_checks() {
    let (mut home, mut bob, mut engine) = (Node::new("home"), Node::new("bob"), Engine::new());
    home.peer(engine.as_peer().passive()).start();
    engine.home(&home).listen().peer(bob.as_peer().passive());
    engine.set_path("home.key_vault", &home.key_vault()).env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE);
    let _daemon = engine.daemon();
    bob.peer(home.as_peer().at(engine.address()).set("pull", "")).start();
    let author = Author::new(1);
    let profile = author.profile().sign();
    bob.post(&profile);
    eventually("bob has pushed", || home.has(&profile));

    // Home would take this one, and then fail at every start.
    let harmful = author.group("talk").set("retention_days", "5").sign();
    let mut peer = engine.stranger();
    peer.prove(&bob.secret_key()).expect(281);
    assert_eq!(peer.push(&harmful), 439);
    engine.stranger().post(&harmful).expect(441);
    home.assert_lacks([&harmful]);
}

#[test]
fn a_reader_outlives_its_connection_to_home_unless_it_had_selected_a_group() {
    let (mut front, profile) = (Front::start(), Author::new(1).profile().sign());
    front.home.load([&profile]);
    let (mut idle, mut selected) = (front.engine.stranger(), front.engine.stranger());
    idle.command("DATE").expect(111);
    selected.command(&format!("GROUP {}", profile.group)).expect(211);
    front.home.kill();
    front.engine.stranger().command("DATE").expect(400);
    front.home.start();
    idle.command("DATE").expect(111);
    assert!(selected.try_send(&Request::line("ARTICLE")).is_err());
}

#[test]
fn a_long_answer_passes_through_in_bounded_memory() {
    const LINES: usize = 100_000;
    let (mut home, mut engine) = (Node::new("home"), Engine::new());
    home.peer(engine.as_peer().passive()).start();
    let verbose = ScriptedPeer::new(home.address(), |request, _| match request.verb() {
        "OVER" => {
            Answer::Reply(Reply::block("224 follows", format!("{}\r\n", "x".repeat(998)).repeat(LINES)))
        }
        _ => Answer::Relay,
    });
    let daemon = engine.set("home.address", verbose.address().to_string()).listen().daemon();
    daemon.wait_until_ready();
    let before = daemon.peak_kilobytes();
    assert_eq!(engine.stranger().command("OVER 1-").data().len(), LINES * 1000);
    assert!(daemon.peak_kilobytes() < before + LINES / 5);
}

#[test]
fn key_bound_groups_are_not_listed_even_where_home_lists_them() {
    let (mut home, mut engine) = (Node::new("home"), Engine::new());
    home.peer(engine.as_peer().passive()).start();
    let author = Author::new(1);
    let (group, old, new) =
        (author.group("profile.old").sign(), author.profile().sign(), author.inbox().sign());
    home.load([&group, &old]);
    home.backdate_arrivals(5);
    let listing = ScriptedPeer::new(home.address(), {
        let (names, state) =
            ([&old.group, &group.group, &new.group].map(String::clone), [old.clone(), new.clone()]);
        move |request, home| match request.verb() {
            "LIST" if !request.argument().starts_with("UNSEENET") => {
                let line = |name: &String| [name.as_bytes(), b"\tLatin-1: \xe6\r\n"].concat();
                Answer::Reply(Reply::block("215 list", names.iter().flat_map(line).collect::<Vec<_>>()))
            }
            "NEWNEWS" => {
                let mut ids = home.send(request).lines();
                let unlisted =
                    state.iter().filter(|held| !ids.contains(&held.id) && home.missing([*held]).is_empty());
                ids.splice(..0, unlisted.map(|held| held.id.clone()).collect::<Vec<_>>());
                Answer::Reply(Reply::block(
                    "230 list",
                    ids.iter().map(|id| id.clone() + "\r\n").collect::<String>(),
                ))
            }
            // A script cannot carry a watch.
            "XUN-WATCH" => Answer::Silence,
            _ => Answer::Relay,
        }
    });
    let _daemon = engine.set("home.address", listing.address().to_string()).take_calls().daemon();
    let message = author.sealed_message(&new);
    engine.load([&new]);
    engine.load([&message]);

    let yesterday = (chrono::DateTime::<chrono::Utc>::from(std::time::SystemTime::now())
        - chrono::TimeDelta::days(1))
    .format("%Y%m%d %H%M%S");
    for mut client in [engine.stranger(), engine.client()] {
        for list in ["", "ACTIVE", "active profile@*", "NEWSGROUPS *", "ACTIVE.TIMES *@*"] {
            let lines = client.command(&format!("LIST {list}")).expect(215).lines();
            assert!(lines.len() == 1 && lines[0].starts_with(&group.group), "LIST {list}: {lines:?}");
        }
        let mut news = |since: &str| client.command(&format!("NEWNEWS * {since} GMT")).expect(230).lines();
        assert_eq!(news("20990101 000000"), [group.id.as_str()]);
        assert_eq!(news(&yesterday.to_string()), [&group, &new, &message].map(|article| article.id.as_str()));
        client.command(&format!("GROUP {}", old.group)).expect(211);
    }
}
