//! Netnews articles (RFC 5536): unsigned, with folded headers and any bytes, and perhaps in several groups.
//!
//! Servers take far more than the RFC allows, so we read what we can and leave the judging to the receiver.

use bytes::Bytes;

use super::headers::Layout;
use super::refusal::require;
use super::{Article, GroupId, MessageId, Refusal, Wildmat, time};

/// Reads the article that a server gave under this Message-ID.
pub(super) fn parse(id: &MessageId, raw: Bytes) -> Article {
    let layout = Layout::parse_folded(&raw);
    let header = |name| layout.header(&raw, name);
    let id = header("Message-ID").and_then(|id| id.parse().ok()).unwrap_or_else(|| id.clone());
    let groups = newsgroups(layout.values(&raw, "Newsgroups").next().unwrap_or_default());
    // Servers judge an article's age by when it was injected (RFC 5537 §3.3).
    let date = ["Injection-Date", "Date"].into_iter().find_map(|name| time::parse_date(header(name)?));
    Article::unsigned(raw, layout, id, groups, date)
}

pub(super) fn check(id: &MessageId, raw: Bytes, max_size: usize) -> Result<Article, Refusal> {
    require(raw.len() <= max_size, Refusal::Size)?;
    require(!raw.is_empty(), Refusal::Syntax)?;
    Ok(parse(id, raw))
}

/// The groups in a `Newsgroups` header, divided as INN divides them.
pub(super) fn newsgroups(header: &[u8]) -> Vec<GroupId> {
    let names = header.split(|byte| b", \t".contains(byte)).filter(|name| !name.trim_ascii().is_empty());
    names.map(GroupId::newsgroup).collect()
}

fn words<'a>(header: &'a [u8], separators: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    header
        .split(|byte| byte.is_ascii_whitespace() || separators.contains(byte))
        .filter(|word| !word.is_empty())
}

/// Whether `Distribution` is only `local` (RFC 5536 §3.2.4), like `/!local` in `newsfeeds`.
pub(super) fn is_local(article: &Article) -> bool {
    let mut distributions = article.values("Distribution").flat_map(|header| words(header, b",")).peekable();
    distributions.peek().is_some() && distributions.all(|name| name == b"local")
}

/// Whether `Path` has this name anywhere. As in INN, any byte that is invalid in a host name separates names.
pub(super) fn path_names(article: &Article, identity: &str) -> bool {
    let is_separator = |byte: &u8| !(byte.is_ascii_alphanumeric() || b".-_".contains(byte));
    let mut names = article.values("Path").flat_map(|path| path.split(is_separator));
    names.any(|name| name.eq_ignore_ascii_case(identity.as_bytes()))
}

/// The groups in which the server that wrote `Xref` has filed the article.
fn filed_in(article: &Article) -> impl Iterator<Item = &str> {
    let places = article.values("Xref").take(1).flat_map(|header| words(header, b""));
    places.filter_map(|place| Some(str::from_utf8(place).ok()?.rsplit_once(':')?.0))
}

fn is_pseudo_group(name: &str) -> bool {
    matches!(name, "control" | "junk") || name.starts_with("control.")
}

fn control_verb(article: &Article) -> Option<&[u8]> {
    words(article.values("Control").next()?, b"").next()
}

/// The names by which INN routes the article. A control message to `name.ctl` goes where `name` does.
fn routed_by(article: &Article) -> impl Iterator<Item = &str> + Clone {
    let is_control = control_verb(article).is_some();
    article.groups().map(move |name| name.strip_suffix(".ctl").filter(|_| is_control).unwrap_or(name))
}

/// The article's groups that `Xref` omits, and that home may not carry.
pub(super) fn unfiled_groups(article: &Article) -> impl Iterator<Item = &str> {
    routed_by(article).filter(|&name| filed_in(article).all(|filed| filed != name))
}

/// Whether a `newsfeeds` entry with this pattern would get the article.
///
/// Only a group that the server carries can make it wanted. `is_carried` is asked about [`unfiled_groups`].
pub(super) fn is_subscribed(article: &Article, pattern: &Wildmat, is_carried: &dyn Fn(&str) -> bool) -> bool {
    // A group control message must reach sites that do not have its group yet.
    let is_about_groups = article.values("Approved").next().is_some()
        && control_verb(article).is_some_and(|verb| {
            ["newgroup", "rmgroup", "checkgroups"]
                .iter()
                .any(|known| verb.eq_ignore_ascii_case(known.as_bytes()))
        });
    let counts =
        |name: &&str| is_about_groups || filed_in(article).any(|filed| filed == *name) || is_carried(name);
    let mut names =
        routed_by(article).filter(counts).chain(filed_in(article).filter(|name| is_pseudo_group(name)));
    !routed_by(article).any(|name| pattern.poisons(name)) && names.any(|name| pattern.covers([name]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn article(headers: &[u8]) -> Article {
        parse(&"<asked@x>".parse().unwrap(), [headers, b"\r\n\xff\r\nPath: body\r\n"].concat().into())
    }

    #[test]
    fn reads_folded_and_repeated_headers_in_any_bytes() {
        let read =
            article(b"X.y: \xe6\r\nX.y: 2\r\nNewsgroups: a,\r\n\tb c,\xe6@\r\nMessage-ID:\r\n <1@x>\r\n");
        assert_eq!(read.id().to_string(), "<1@x>");
        assert_eq!(read.groups().collect::<Vec<_>>(), ["a", "b", "c", "\u{fffd}\u{fffd}"]);
    }

    #[test]
    fn a_bare_line_feed_ends_neither_a_field_nor_the_headers() {
        let read = article(b"X: a\nNewsgroups: no\n\nb\r\nNewsgroups: yes\r\n");
        assert_eq!(read.groups().collect::<Vec<_>>(), ["yes"]);
    }

    #[test]
    fn what_cannot_be_read_goes_on_unchanged() {
        let id = "<asked@x>".parse().unwrap();
        for raw in ["no colon\r\n", "Date: soon\r\n\r\n", " folded first\r\n\r\n"] {
            let read = check(&id, raw.into(), 100).unwrap();
            assert_eq!((read.id(), read.date(), &read.raw()[..]), (&id, None, raw.as_bytes()));
            assert!(read.is_in(&Wildmat::everything()));
        }
        assert_eq!(check(&id, "too large\r\n".into(), 10).err(), Some(Refusal::Size));
    }

    #[test]
    fn a_name_counts_anywhere_in_path_but_only_whole() {
        let read = article(b"Path: a.test!b.test\r\n !.POSTED.c.test!TAIL\r\n");
        let named =
            ["a.test", "b.test", "tail", "c.test", "test", "body"].map(|name| path_names(&read, name));
        assert_eq!(named, [true, true, true, false, false, false]);
    }

    #[test]
    fn the_conventions_of_unseenet_mean_nothing() {
        let read =
            article(b"Newsgroups: profile@aaaaaaaaaaaaaaaa\r\nControl: manifest\r\nKey-Ripening: 1\r\n");
        assert!(!crate::protocol::KeyBound::default().contains(read.group()));
        assert!(read.manifest().is_none() && read.ripe_group().is_none());
    }
}
