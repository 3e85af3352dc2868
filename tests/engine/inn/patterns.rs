//! A peer's `groups` and `path_identity` against the same pattern and site name in innd's `newsfeeds`.

use std::collections::BTreeSet;

use crate::support::{Article, Engine, Inn, plain_article};

/// Home carries no group below `gone`, and not `local.gone`.
const PATTERNS: [&str; 27] = [
    "*",
    "misc.*",
    "MISC.*",
    "misc.t??t",
    "misc.test,local.talk",
    "!local.*",
    "*,!local.*",
    "*,!local.*,!control,!control.*,!junk",
    "*,@local.*",
    "@local.*,*",
    "*,@local.*,local.talk",
    "*,@local.*,!local.talk",
    "*,@gone.*",
    "*,@gone.*,gone.away",
    "gone.*",
    "misc.[^t]*",
    "misc.[!t]*",
    "misc.[a-p]*",
    "misc.[]t]est",
    "misc.[t-]est",
    "control",
    "control.*",
    "misc.*,!control.*",
    "misc.*,@control.*",
    "junk",
    "*,!junk",
    "*,@junk,misc.*",
];

const CANCEL: &str = "Control: cancel <earlier@example.test>\r\n";
const NEWGROUP: &str = "Control: newgroup gone.away\r\n";
const APPROVED_NEWGROUP: &str = "Control: newgroup gone.away\r\nApproved: admin@example.test\r\n";

/// Each article's `Newsgroups` and further headers.
const POSTINGS: [(&str, &str); 34] = [
    ("misc.test", ""),
    ("misc.other", ""),
    ("local.talk", ""),
    ("misc.test,local.talk", ""),
    ("misc.test,gone.away", ""),
    ("misc.test,local.gone", ""),
    ("local.talk,gone.away", ""),
    ("gone.away", ""),
    ("gone.away,local.gone", ""),
    ("MISC.test", ""),
    ("misc.test local.talk", ""),
    ("local.talk\tmisc.other", ""),
    ("local.talk, misc.test", ""),
    (" ,misc.test,, ", ""),
    ("local.talk,\r\n misc.test", ""),
    // Without a comma, innd takes the line end for a part of the first name.
    ("local.talk\r\n misc.test", ""),
    ("misc.test", CANCEL),
    ("local.talk", CANCEL),
    ("misc.test,local.talk", CANCEL),
    ("misc.test,gone.away", CANCEL),
    ("gone.away", CANCEL),
    ("misc.test.ctl", CANCEL),
    ("gone.away", NEWGROUP),
    ("local.talk,gone.away", NEWGROUP),
    ("gone.away", APPROVED_NEWGROUP),
    ("misc.test", APPROVED_NEWGROUP),
    ("gone.away,local.gone", APPROVED_NEWGROUP),
    ("gone.away", "Control: RMGROUP gone.away\r\nApproved: admin@example.test\r\n"),
    ("gone.away", "Control: checkgroups\r\nApproved: admin@example.test\r\n"),
    ("misc.other", "Control: unheard-of\r\n"),
    ("local.talk,gone.away", "Control: unheard-of\r\nApproved: admin@example.test\r\n"),
    ("local.talk", "Control: \r\n"),
    ("local.talk", "Also-Control: cancel <earlier@example.test>\r\n"),
    ("local.talk", "Supersedes: <earlier@example.test>\r\n"),
];

const PATHS: [&str; 18] = [
    "far.test!not-for-mail",
    "bob.test!not-for-mail",
    "far.test!BOB.Test!not-for-mail",
    "far.test!bob.test",
    "far.test!user@bob.test",
    "far.test!!bob.test!not-for-mail",
    "far.test!\r\n bob.test!not-for-mail",
    "far.test bob.test,not-for-mail",
    "far.test!bob.test:119!not-for-mail",
    "far.test!.POSTED!bob.test",
    "far.test!.POSTED.192.0.2.1!bob.test!not-for-mail",
    "far.test!.POSTED.bob.test!not-for-mail",
    "far.test!.SEEN.bob.test!not-for-mail",
    "far.test!.MISMATCH.bob.test!not-for-mail",
    "far.test!bob.test.POSTED!not-for-mail",
    "far.test!news.bob.test!not-for-mail",
    "far.test!bob.test-2!not-for-mail",
    "far.test!bob.test_2!not-for-mail",
];

#[test]
fn groups_select_what_the_same_pattern_selects_in_newsfeeds() {
    let sites: Vec<_> =
        PATTERNS.iter().enumerate().map(|(n, pattern)| (format!("site{n}"), *pattern)).collect();
    assert_sent_as_by_innd(&sites, &POSTINGS);
}

#[test]
fn a_path_identity_is_found_where_innd_finds_a_site_name() {
    let headers = PATHS.map(|path| format!("Path: {path}\r\n"));
    let postings = headers.each_ref().map(|header| ("misc.test", header.as_str()));
    assert_sent_as_by_innd(&[("bob".to_owned(), "*")], &postings);
}

/// Makes each site both a file feed of home's innd and a peer of its engine, and compares what they get.
fn assert_sent_as_by_innd(sites: &[(String, &str)], postings: &[(&str, &str)]) {
    let mut home = taking_everything("home");
    home.carry(&["control.newgroup"]);
    let mut engine = Engine::new();
    engine.set("home.address", home.address().to_string());
    let (mut peers, mut differences) = (Vec::new(), Vec::new());
    for (name, pattern) in sites {
        let mut peer = taking_everything(name);
        peer.start();
        home.append("newsfeeds", &format!("{name}.test:{pattern}:Tf,Wm:\n"));
        let check = engine.peer(peer.as_peer().passive().set("groups", *pattern)).run(&["check-config"]);
        // One pattern that is refused must not hide how the others fare.
        if check.code != Some(0) {
            differences.push(format!("{pattern}: refused: {}", check.stderr.trim()));
            engine.peer(peer.as_peer().passive());
        }
        peers.push((name, pattern, peer));
    }
    home.start();
    engine.sync();

    let articles: Vec<Article> = (postings.iter().enumerate())
        .map(|(n, (groups, headers))| plain_article(&format!("n{n}"), groups, 0, headers, b"Hello."))
        .collect();
    home.load(&articles);
    engine.sync();

    let mut verdicts = BTreeSet::new();
    for (name, pattern, peer) in &peers {
        let (written, missing) =
            (home.written_for(&format!("{name}.test")), peer.reader().missing(&articles));
        for (article, posting) in articles.iter().zip(postings) {
            let (by_innd, by_engine) = (written.contains(&article.id), !missing.contains(&&*article.id));
            verdicts.insert(by_innd);
            if by_innd != by_engine {
                let sender = if by_innd { "innd" } else { "the engine" };
                differences.push(format!("{pattern}: only {sender} sends {posting:?}"));
            }
        }
    }
    assert_eq!(verdicts.len(), 2, "innd must send some articles and keep others");
    assert!(differences.is_empty(), "{} differences:\n{}", differences.len(), differences.join("\n"));
}

/// A server that files in `junk` what is in none of its groups.
fn taking_everything(name: &str) -> Inn {
    let inn = Inn::new(name);
    inn.set("wanttrash: true");
    inn
}
