//! Articles on their way in and out.

use super::{FEED_PASSWORD, assert_prints, engine_between, pair};
use crate::support::{
    Client, Inn, Link, Shape, eventually, plain_article, plain_articles, plain_articles_of,
};

#[test]
fn an_empty_server_catches_up() {
    let (engine, home, bob) = pair();
    let mut articles = plain_articles(0..600);
    let large = format!("{}\r\n", "x".repeat(5000)).repeat(100);
    let odd_body = b"\xff\xfe is not UTF-8\r\n.\r\n..dots";
    articles.extend([
        plain_article("large", "misc.test", 0, "", large.as_bytes()),
        plain_article(
            "odd",
            "misc.test,\r\n misc.other",
            3,
            "X-Folded: a\r\n\tb\r\nX-Folded: c\r\n",
            odd_body,
        ),
    ]);
    bob.load(&articles);

    let report = engine.sync();
    assert_eq!((report.peer("bob").fetched, report.peer("bob").accepted), (articles.len(), articles.len()));
    assert!(home.holds(&articles));
    let mut reader = home.reader();
    assert_eq!(reader.command("BODY <odd@example.test>").data(), [&odd_body[..], b"\r\n"].concat());
    let head = reader.command("HEAD <odd@example.test>").lines();
    assert_eq!(head[0], "Path: home.test!bob.test!origin.test!not-for-mail");
    assert!(head.iter().any(|line| line.starts_with("Xref: home.test misc.test:")), "{head:?}");

    let report = engine.sync();
    assert_eq!((report.peer("bob").fetched, report.peer("bob").offered), (0, 0));
    assert_prints(&engine, &["why", "odd@example.test"], 0, "bob");
    assert_prints(&engine, &["status"], 0, "bob: idle");
    assert!(!engine.run(&["status", "--json"]).stdout.contains("no_capability"));
    assert_prints(&engine, &["doctor"], 0, "INN 2");
}

#[test]
fn what_home_does_not_take_is_told_apart_from_what_it_has() {
    let (mut engine, home, bob) = pair();
    bob.control(&["newgroup", "misc.unknown"]);
    let crosspost = [plain_article("crosspost", "local.talk,misc.test", 0, "", b"")];
    bob.load(&crosspost);
    bob.load(&[
        plain_article("unaccepted", "local.talk", 0, "", b""),
        plain_article("uncarried", "misc.unknown", 0, "", b""),
        plain_article("large", "misc.test", 0, "", "line\r\n".repeat(20_000).as_bytes()),
    ]);
    let report = engine.set("home.max_size", 100_000).peer(bob.as_peer().set("accept", "misc.*")).sync();

    assert!(home.holds(&crosspost));
    let refused = ["not_accepted", "rejected", "size"].map(|reason| report.peer("bob").refused_for(reason));
    assert_eq!(refused, [1, 1, 1], "{report:?}");
    assert_prints(&engine, &["why", "uncarried@example.test"], 0, "rejected");
}

#[test]
fn an_article_is_offered_unless_its_path_groups_or_distribution_forbid_it() {
    let (mut engine, home, bob) = pair();
    let link = Link::to(bob.address());
    engine.peer(bob.as_peer().at(link.address()).set("groups", "misc.*").set("pull", "")).sync();
    let sent = [plain_article("crosspost", "local.talk,misc.test", 0, "", b"")];
    let kept = [
        plain_article("been", "misc.test", 0, "Path: far.test!BOB.test!not-for-mail\r\n", b""),
        plain_article("other-group", "local.talk", 0, "", b""),
        plain_article("confined", "misc.test", 0, "Distribution: local\r\n", b""),
    ];
    home.load(&kept);
    home.load(&sent);

    assert_eq!(engine.sync().peer("bob").sent, 1);
    assert!(bob.holds(&sent));
    link.commands.assert_never_offered(&kept);
}

#[test]
fn a_live_article_crosses_in_each_direction() {
    let (mut home, mut bob) = (Inn::new("home"), Inn::new("bob"));
    let mut engine = engine_between(&home, &bob);
    engine.listen().set("home.feed_password", FEED_PASSWORD).peer(bob.as_peer().set("password", "bobs"));
    home.feed(engine.address(), FEED_PASSWORD);
    home.start();
    bob.start();
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    engine.sync();

    let (ours, theirs) = (plain_articles(0..3), plain_articles(3..4));
    home.load(&ours);
    eventually("the peer has home's articles", || bob.holds(&ours));
    daemon.wait_for_metric("instep_articles_total", &[("direction", "out"), ("outcome", "accepted")], |n| {
        n == 3.0
    });
    eventually("doctor has seen the feed", || engine.run(&["doctor"]).stdout.contains("home offers its new"));

    let mut pusher = Client::connect(engine.address());
    pusher.log_in("bob", "bobs");
    home.control(&["pause", "test"]);
    pusher.take_this(&theirs).remove(0).expect(400);
    home.control(&["go", "test"]);
    let mut pusher = Client::connect(engine.address());
    pusher.log_in("bob", "bobs");
    pusher.take_this(&theirs).remove(0).expect(239);
    assert!(home.holds(&theirs));
}

#[test]
fn a_throttled_or_paused_innd_loses_nothing() {
    let (engine, home, bob) = pair();
    engine.sync();
    for (round, (server, state)) in
        [(&home, "throttle"), (&home, "pause"), (&bob, "throttle"), (&bob, "pause")].into_iter().enumerate()
    {
        let articles = plain_articles(round * 100..(round + 1) * 100);
        home.load(&articles[..50]);
        bob.load(&articles[50..]);
        server.control(&[state, "disk full"]);
        let failed = engine.failing_sync().output;
        assert!(failed.stdout.contains("disk full"), "{state}: {failed:?}");
        server.control(&["go", "disk full"]);
        engine.sync();
        assert!(home.holds(&articles) && bob.holds(&articles), "{state}");
    }
}

#[test]
fn an_innd_throttled_in_mid_transfer_loses_nothing() {
    let (mut engine, home, bob) = pair();
    let articles = plain_articles(0..1000);
    bob.load(&articles);
    let link = Link::shaped(bob.address(), Shape { bytes_per_second: Some(1_000_000), ..Shape::default() });
    engine.peer(bob.as_peer().at(link.address()));
    // A throttled innd takes no new readers, but nnrpd goes on serving those that it has.
    let mut reader = home.reader();
    let mut lacking = || reader.missing(&articles).len();
    let daemon = engine.daemon();
    eventually("the transfer has begun", || lacking() < articles.len());
    home.control(&["throttle", "test"]);
    // On a busy machine the transfer may be over by now.
    eventually("the engine has noticed", || daemon.stderr().contains("400 test") || lacking() == 0);
    home.control(&["go", "test"]);
    eventually("home has every article", || lacking() == 0);
}

#[test]
fn articles_from_a_distant_nnrpd_come_compressed() {
    let (mut engine, home, bob) = pair();
    let articles = plain_articles(0..600);
    bob.load(&articles);
    let link = Link::shaped(bob.address(), crate::compression::FAR);
    engine.peer(bob.as_peer().at(link.address()));

    engine.sync();

    assert!(home.holds(&articles));
    assert_eq!((link.commands.count("COMPRESS"), link.commands.count("ARTICLE")), (1, articles.len()));
    let bytes = articles.iter().map(|article| article.bytes.len() as u64).sum::<u64>();
    assert!(link.bytes_to_client() < bytes / 4 * 3, "{} for {bytes}", link.bytes_to_client());
}

#[test]
fn articles_that_outgrow_the_memory_are_asked_for_again_in_their_order_and_passed_on() {
    let ((mut engine, home, bob), carol) = (pair(), Inn::started("carol"));
    let sizes = [(100, 0..300), (900_000, 300..310), (100, 310..900), (900_000, 900..910), (100, 910..920)];
    let articles = sizes.map(|(bytes, numbers)| plain_articles_of(bytes, numbers)).concat();
    bob.load(&articles);
    let link = Link::to(bob.address());
    engine.peer(bob.as_peer().at(link.address())).peer(carol.as_peer().set("pull", ""));

    let report = engine.set("limits.memory", "16 MiB").sync();

    assert!(link.commands.count("ARTICLE") > articles.len(), "no batch was cut short");
    assert_eq!([report.peer("bob").accepted, report.peer("carol").sent], [articles.len(); 2]);
    let in_order = |server: &Inn| {
        let mut reader = server.reader();
        reader.command("GROUP misc.test").expect(211);
        reader.command("HDR Message-ID 1-").lines()
    };
    assert_eq!(in_order(&home), in_order(&bob));
}
