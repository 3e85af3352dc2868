//! The engine's rules as tables, with no server and no clock. Each row reads like a line of the manual.

mod blame;
mod files;
mod inbound;
mod order;
mod outbound;
mod schedule;

use bytes::Bytes;
use instep::protocol::compose::Draft;
use instep::protocol::{Article, MessageId, Network, SecretKey, Timestamp, Wildmat};

const NOW: Timestamp = 1_800_000_000;

fn owner() -> SecretKey {
    SecretKey::from_seed([1; 32])
}

fn manifest(name: &str) -> Draft {
    Draft::manifest(&owner(), name, NOW)
}

fn post(name: &str) -> Draft {
    Draft::post(&owner(), manifest(name).group(), NOW, "Hello")
}

fn removal(name: &str) -> Draft {
    Draft::removal(&owner(), manifest(name).group(), NOW)
}

fn signed(draft: Draft) -> Article {
    Article::parse(draft.sign(12)).unwrap()
}

/// A plain article. Each of `headers` ends in CRLF.
fn plain(groups: &str, headers: &str) -> Article {
    let id: MessageId = "<a@example.test>".parse().unwrap();
    let raw = format!(
        "Path: bob.test!not-for-mail\r\nFrom: a@example.test\r\nNewsgroups: {groups}\r\nSubject: Hello\r\n\
         Date: Fri, 15 Jan 2027 08:00:00 +0000\r\nMessage-ID: {id}\r\n{headers}\r\nHello\r\n"
    );
    Network::Plain.parse(&id, Bytes::from(raw)).unwrap()
}

fn pattern(text: &str) -> Wildmat {
    text.parse().unwrap()
}
