//! Netnews articles (RFC 5536): unsigned, with folded headers and any octets, and perhaps in several groups.

use bytes::Bytes;

use super::headers::{Layout, without_headers};
use super::refusal::require;
use super::{Article, DAY, GroupId, Refusal, Timestamp, time};

/// How far a date may lie ahead (RFC 5537 §3.6).
const MAX_CLOCK_SKEW: Timestamp = DAY;

/// Drops `Xref`, whose article numbers hold only on the server that wrote it.
pub(super) fn parse(raw: Bytes) -> Result<Article, Refusal> {
    let raw = without_headers(raw, &["Xref"]);
    let layout = Layout::parse_folded(&raw).ok_or(Refusal::Syntax)?;
    let header = |name| layout.header(&raw, name);
    // These may be in any character set.
    let has = |name: &str| layout.fields(&raw).any(|(found, _)| found.eq_ignore_ascii_case(name.as_bytes()));
    require(["Date", "From", "Path", "Subject"].into_iter().all(has), Refusal::Syntax)?;

    let id = header("Message-ID").and_then(|id| id.parse().ok()).ok_or(Refusal::Syntax)?;
    let group = header("Newsgroups").and_then(|groups| names(groups).find_map(GroupId::newsgroup));
    let group = group.ok_or(Refusal::Syntax)?;
    // Servers judge an article's age by when it was injected (RFC 5537 §3.3).
    let date = ["Injection-Date", "Date"].into_iter().find_map(|name| time::parse_date(header(name)?));
    Ok(Article::unsigned(raw, layout, id, group, date.ok_or(Refusal::Date)?))
}

pub(super) fn check(raw: Bytes, max_size: usize, now: Timestamp) -> Result<Article, Refusal> {
    let article = parse(raw)?;
    require(article.raw().len() <= max_size, Refusal::Size)?;
    require(article.date() <= now.saturating_add(MAX_CLOCK_SKEW), Refusal::FutureDate)?;
    Ok(article)
}

/// The names in a `Newsgroups` or `Distribution` header.
pub(super) fn names(header: &str) -> impl Iterator<Item = &str> {
    header.split(',').map(str::trim_ascii).filter(|name| !name.is_empty())
}

/// Whether its author has confined the article to one site (RFC 5536 §3.2.4).
pub(super) fn is_local(article: &Article) -> bool {
    let mut distributions = names(article.header("Distribution").unwrap_or_default()).peekable();
    distributions.peek().is_some() && distributions.all(|name| name.eq_ignore_ascii_case("local"))
}

/// The servers that the article has passed. The last entry, and all after `.POSTED`, is the poster's to choose.
pub(super) fn path(article: &Article) -> impl Iterator<Item = &str> {
    let (hops, _tail) = article.header("Path").and_then(|path| path.rsplit_once('!')).unwrap_or_default();
    hops.split('!').map(str::trim_ascii).take_while(|hop| !hop.starts_with(".POSTED"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "Path: a!b\r\n !.POSTED.c!d!tail\r\nFrom: x\r\nSubject: y\r\n\
        Newsgroups: profile,\r\n\tmisc.test\r\nDate: 27 Oct 2026\r\n 12:00 GMT\r\nMessage-ID:\r\n <1@x>\r\n";

    fn with(headers: &[u8]) -> Bytes {
        [HEAD.as_bytes(), headers, b"\r\n\xff\r\nXref: body\r\n"].concat().into()
    }

    #[test]
    fn reads_folded_and_repeated_headers_in_any_octets() {
        let article = parse(with(b"X.y: \xe6\r\nX.y: 2\r\n")).unwrap();
        assert_eq!(article.id().to_string(), "<1@x>");
        assert_eq!(article.groups().collect::<Vec<_>>(), ["profile", "misc.test"]);
        assert_eq!(path(&article).collect::<Vec<_>>(), ["a", "b"]);
    }

    #[test]
    fn drops_all_of_xref_and_nothing_else() {
        assert_eq!(*parse(with(b"Xref: a\r\n misc.test:1\r\nZ: z\r\n")).unwrap().raw(), with(b"Z: z\r\n"));
    }

    #[test]
    fn the_conventions_of_unseenet_mean_nothing() {
        let article = parse(with(b"Control: manifest\r\nKey-Ripening: 1\r\n")).unwrap();
        assert!(!crate::protocol::KeyBound::default().contains(article.group()));
        assert!(article.manifest().is_none() && article.ripe_group().is_none());
    }

    #[test]
    fn refuses_what_every_server_would() {
        let now = parse(with(b"")).unwrap().date();
        assert_eq!(check(with(b""), 100, now).err(), Some(Refusal::Size));
        assert_eq!(check(with(b""), 1000, now - DAY - 1).err(), Some(Refusal::FutureDate));
        assert_eq!(check(with(b"no colon\r\n"), 1000, now).err(), Some(Refusal::Syntax));
        assert_eq!(parse(format!("{}\r\n", HEAD.replace("From", "To")).into()).err(), Some(Refusal::Syntax));
    }
}
