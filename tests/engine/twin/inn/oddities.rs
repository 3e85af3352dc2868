//! The ways in which an article can be unusual and still be taken by innd.

use chrono::TimeDelta;

use super::draft::{Draft, Route};
use super::network::{MAX_SIZE, MAX_SIZE_SENT};

/// A name for reports, and the change to a plain article.
pub type Oddity = (&'static str, fn(&mut Draft));

/// Servers add to `Path` and `Xref`, and not alike in both networks, so sizes stay this far from a limit.
const SIZE_MARGIN: usize = 400;

const LONGEST_ID: usize = 250;

/// It reaches every site from every other.
pub const EVERYWHERE: Route = to("misc.test");

/// No server carries a group that is named `gone`.
pub const ROUTES: &[Route] = &[
    EVERYWHERE,
    to("misc.other"),
    to("comp.lang"),
    to("alt.talk"),
    to("local.talk"),
    to("alt.binaries.pictures"),
    to("comp.lang,misc.test,misc.other"),
    to("local.talk,misc.test"),
    to("local.talk,misc.other"),
    to("alt.talk,comp.lang"),
    to("misc.test,comp.secret"),
    to("misc.test,alt.binaries.pictures"),
    to("misc.test,alt.binaries.gone"),
    to("misc.test,alt.gone"),
    to("misc.other,alt.gone"),
    to("local.talk,alt.gone"),
    to("misc.test misc.other"),
    to("misc.test\tcomp.secret"),
    to("misc.test alt.binaries.pictures"),
    to("misc.other,\r\n comp.lang"),
    to(",misc.test,,misc.test, "),
    within("local"),
    within("LOCAL"),
    within("campus"),
    within("world"),
    within("local, world"),
    within(""),
    by_way_of("far.test!spam.test!not-for-mail"),
    by_way_of("far.test!BOB.test!not-for-mail"),
    by_way_of("far.test!.POSTED!carol.test"),
    by_way_of("far.test!.POSTED.carol.test!not-for-mail"),
    by_way_of("far.test!home.test!not-for-mail"),
    by_way_of("far.test!instep!not-for-mail"),
    by_way_of("far.test!\r\n farther.test!not-for-mail"),
];

const fn to(groups: &'static str) -> Route {
    Route { groups, path: "origin.test!not-for-mail", distribution: None }
}

const fn within(distribution: &'static str) -> Route {
    Route { distribution: Some(distribution), ..EVERYWHERE }
}

const fn by_way_of(path: &'static str) -> Route {
    Route { path, ..EVERYWHERE }
}

/// An article can have one oddity of each of these kinds.
pub const KINDS: [&[Oddity]; 4] = [DATES, IDS, HEADERS, BODIES];

const DATES: &[Oddity] = &[
    ("a date with misplaced spaces", |draft| draft.date_format = "%a , %d %b %Y %H:%M:%SGMT"),
    ("a short year and no zone", |draft| draft.date_format = "%d %b %y %H:%M"),
    ("a date in full words", |draft| draft.date_format = "%A, %d %B %Y %H:%M:%S UTC"),
    ("a date without spaces", |draft| draft.date_format = "%d%b%Y %-H:%-M:%-S +0"),
    ("comments in the date", |draft| draft.date_format = "(on) %d (of) %b %Y %H : %M : %S GMT (or so)"),
    ("a folded date", |draft| draft.date_format = "%a %d %b %Y\r\n %H:%M:%S +00:00"),
    ("an unknown weekday and zone", |draft| draft.date_format = "Xyz, %d %b %Y %H:%M:%S XYZ"),
    ("a date nine days ago", |draft| draft.written -= TimeDelta::days(9)),
    ("a date later today", |draft| draft.written += TimeDelta::hours(22)),
    ("an old date, injected now", |draft| inject_now(draft, -5000)),
    ("a future date, injected now", |draft| inject_now(draft, 500)),
];

fn inject_now(draft: &mut Draft, days_until_written: i64) {
    draft.header(format!("Injection-Date: {}", draft.written.to_rfc2822()));
    draft.written += TimeDelta::days(days_until_written);
}

const IDS: &[Oddity] = &[
    ("punctuation in the ID", |draft| draft.id.insert_str(1, "!#$%&'*+-/=?^_`{|}~.")),
    ("an address in the ID", |draft| draft.id = draft.id.replace("example.test", "[IPv6:2001:db8::1]")),
    ("capitals in the ID", |draft| draft.id = draft.id.replace("@example.test", "Aa@EXAMPLE.Test")),
    ("an ID without a dot", |draft| draft.id = draft.id.replace("example.test", "x")),
    ("the longest ID", |draft| draft.id.insert_str(1, &"x".repeat(LONGEST_ID - draft.id.len()))),
];

const HEADERS: &[Oddity] = &[
    ("names in lower case", |draft| draft.spell_name = str::to_lowercase),
    ("names in capitals", |draft| draft.spell_name = str::to_uppercase),
    ("tabs after the colons", |draft| draft.separator = ":\t"),
    ("two spaces after the colons", |draft| draft.separator = ":  "),
    ("a folded subject", |draft| draft.subject.extend(b"\r\n\tand more")),
    ("an 8-bit subject", |draft| draft.subject.extend(b" caf\xe9 \xff\xfe caf\xc3\xa9")),
    ("an 8-bit field name", |draft| draft.header(b"X-Caf\xe9: yes")),
    ("a field without a name", |draft| draft.header(": nameless")),
    ("a field that starts with a dot", |draft| draft.header(".X-Dot: yes")),
    ("an empty field", |draft| draft.header("X-Empty: \r\nReferences: ")),
    ("a blank continuation line", |draft| draft.header("X-Folded: one\r\n \r\n\ttwo")),
    ("repeated fields", |draft| draft.header("X-Twice: 1\r\nX-Twice: 2\r\nKeywords: a\r\nKeywords: b")),
    ("a very long field", |draft| draft.header(format!("X-Long: {}", "x".repeat(20_000)))),
    ("very many fields", |draft| draft.header(["X-Many: yes"; 2000].join("\r\n"))),
    ("another server's Xref", |draft| draft.header("Xref: far.test local.talk:7\r\n alt.talk:8")),
    ("wrong counts", |draft| draft.header("Lines: many\r\nBytes: 1")),
    ("an unreadable Expires", |draft| draft.header("Expires: never")),
    ("a bare CR in a field", |draft| draft.header("X-Bare: one\rtwo")),
    ("a bare LF in a field", |draft| draft.header("X-Bare: one\nNewsgroups: local.talk")),
    ("a false end of the header", |draft| draft.header("X-Bare: one\n\ntwo\n.\nthree")),
];

const BODIES: &[Oddity] = &[
    ("no body", |draft| draft.body.clear()),
    ("only empty lines", |draft| draft.body = b"\r\n\r\n\r\n".into()),
    ("only a dot", |draft| draft.body = b".\r\n".into()),
    ("dot lines", |draft| draft.body = b"..\r\n.\r\n.one\r\n. \r\n.\r\n".into()),
    ("an 8-bit body", |draft| draft.body = (0x0e..=0xff).chain(*b"\r\n").collect()),
    ("a very long line", |draft| draft.body = format!("{}\r\n", "x".repeat(100_000)).into()),
    ("a dot between bare LFs", |draft| draft.body = b"one\n.\ntwo\r\n".into()),
    ("a dot line after a bare LF", |draft| draft.body = b"one\n.\r\nQUIT\r\n".into()),
    ("a dot line ended by a bare LF", |draft| draft.body = b"one\r\n.\ntwo\n..three\n\r\n".into()),
    ("bare CRs", |draft| draft.body = b"one\r.\r\ntwo\r\r\n\r.\r\r\n".into()),
];

/// These are too large to be combined with the others at random.
pub const SIZES: &[Oddity] = &[
    ("as large as home sends", |draft| draft.grow_to(MAX_SIZE_SENT - SIZE_MARGIN)),
    ("larger than home sends", |draft| draft.grow_to(MAX_SIZE_SENT + SIZE_MARGIN)),
    ("as large as home takes", |draft| draft.grow_to(MAX_SIZE - SIZE_MARGIN)),
];

/// Only home's peers take it.
pub const TOO_LARGE: Oddity = ("larger than home takes", |draft| draft.grow_to(3 * MAX_SIZE));

/// Each comes with the groups that it is posted to.
pub const CONTROL_MESSAGES: &[(Route, Oddity)] = &[
    (to("comp.gone"), ("a newgroup", |draft| approve(draft, "newgroup comp.gone"))),
    (to("alt.gone"), ("a newgroup", |draft| approve(draft, "newgroup alt.gone"))),
    (to("local.gone"), ("a newgroup", |draft| approve(draft, "newgroup local.gone"))),
    (to("alt.binaries.gone"), ("a newgroup", |draft| approve(draft, "newgroup alt.binaries.gone"))),
    (to("misc.other"), ("an rmgroup", |draft| approve(draft, "rmgroup misc.other"))),
    (to("comp.lang"), ("a checkgroups", |draft| approve(draft, "checkgroups"))),
    (to("misc.test"), ("an unknown control message", |draft| draft.header("Control: unheard-of"))),
    (to("misc.test"), ("a cancel of nothing", |draft| draft.header("Control: cancel <none@example.test>"))),
];

fn approve(draft: &mut Draft, command: &str) {
    draft.header(format!("Control: {command}\r\nApproved: admin@example.test"));
}
