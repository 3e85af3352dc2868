//! Plain articles, as in RFC 5536.

use std::ops::Range;

use chrono::DateTime;
use instep::runtime::Clock;
use rayon::prelude::*;

use super::articles::Article;
use super::prose::prose;

/// An article written `days_ago`. Each of `headers` ends in CRLF; without a `Path` among them it gets one.
pub fn plain_article(name: &str, groups: &str, days_ago: i64, headers: &str, body: &[u8]) -> Article {
    let id = format!("<{name}@example.test>");
    let date = DateTime::from_timestamp(Clock::system().now() - days_ago * 86_400, 0).expect("a date");
    let path = if headers.contains("Path:") { "" } else { "Path: origin.test!not-for-mail\r\n" };
    let head = format!(
        "{path}{headers}From: author@example.test\r\nNewsgroups: {groups}\r\nSubject: {name}\r\n\
         Date: {}\r\nMessage-ID: {id}\r\n\r\n",
        date.to_rfc2822()
    );
    Article { id, group: groups.to_owned(), bytes: [head.as_bytes(), body, b"\r\n"].concat() }
}

/// Today's articles in `misc.test`, of about 2 kB each.
pub fn plain_articles(numbers: Range<usize>) -> Vec<Article> {
    plain_articles_of(1800, numbers)
}

/// Today's articles in `misc.test`, each with a different body of about this size.
pub fn plain_articles_of(bytes: usize, numbers: Range<usize>) -> Vec<Article> {
    let article = |number| {
        plain_article(
            &format!("n{number}"),
            "misc.test",
            0,
            "",
            prose(number as u64, bytes, "\r\n").as_bytes(),
        )
    };
    numbers.into_par_iter().map(article).collect()
}
