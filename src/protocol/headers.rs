//! The header section of an article (UN-RFC 0002 §1).

use std::cmp::Ordering;
use std::ops::Range;

use bytes::Bytes;

use super::encoding::is_space;

/// A server adds these headers for newsreaders. They are never part of an article (UN-RFC 0002 §2.4).
pub(super) const READER_HEADERS: [&str; 2] = ["Path", "Xref"];

/// Drops the `Path` and `Xref` headers that a server adds for readers. Copies only if one is there.
pub fn strip_reader_headers(raw: Bytes) -> Bytes {
    let is_named = |line: &[u8]| {
        let name = line.split(|&byte| byte == b':').next().unwrap_or(line);
        name.len() < line.len()
            && READER_HEADERS.iter().any(|named| named.as_bytes().eq_ignore_ascii_case(name))
    };
    let mut kept = Vec::new();
    let mut copied_to = 0;
    for line in lines(&raw).take_while(|line| !is_blank(&raw[line.clone()])) {
        let goes_on = copied_to > 0 && copied_to == line.start && is_continuation(&raw[line.clone()]);
        if goes_on || is_named(&raw[line.clone()]) {
            kept.extend_from_slice(&raw[copied_to..line.start]);
            copied_to = line.end;
        }
    }
    if copied_to == 0 {
        return raw;
    }
    kept.extend_from_slice(&raw[copied_to..]);
    kept.into()
}

/// Whether any line might be taken for a `Control` header, however a server divides the bytes into lines.
pub fn may_be_control(raw: &[u8]) -> bool {
    const NAME: &[u8] = b"control";
    raw.split(|byte| matches!(byte, b'\r' | b'\n'))
        .filter_map(|line| line.trim_ascii_start().get(..NAME.len()))
        .any(|start| start.eq_ignore_ascii_case(NAME))
}

/// Where an article's headers and body lie in its bytes, which the caller keeps.
#[derive(Clone)]
pub(super) struct Layout {
    /// The fields, in canonical order for an Unseenet article.
    fields: Vec<Field>,
    body_start: usize,
}

#[derive(Clone)]
struct Field {
    name: Range<usize>,
    value: Range<usize>,
}

impl Layout {
    /// Fails on a folded line, a malformed or repeated name, or a missing empty line.
    pub fn parse(text: &str) -> Option<Self> {
        let raw = text.as_bytes();
        let mut fields = Vec::with_capacity(12);
        let mut lines = lines(raw);
        let body_start = loop {
            let line = lines.next()?;
            if is_blank(&raw[line.clone()]) {
                break line.end;
            }
            fields.push(Field::parse(&text[line.clone()], line.start)?);
        };
        let order = |a: &Field, b: &Field| name_order(&raw[a.name.clone()], &raw[b.name.clone()]);
        fields.sort_unstable_by(order);
        fields.is_sorted_by(|a, b| order(a, b).is_lt()).then_some(Self { fields, body_start })
    }

    /// Parses the looser syntax of RFC 5322 §2.2, where names may repeat and only CRLF ends a line.
    ///
    /// A folded value keeps its line ends. A line that is not a field is skipped.
    pub fn parse_folded(raw: &[u8]) -> Self {
        let (mut fields, mut start) = (Vec::<Field>::with_capacity(16), 0);
        for end in memchr::memmem::find_iter(raw, b"\r\n").map(|at| at + 2) {
            let line_start = std::mem::replace(&mut start, end);
            let line = &raw[line_start..end];
            if line == b"\r\n" {
                break;
            } else if is_continuation(line) {
                fields.iter_mut().rev().take(1).for_each(|field| field.value.end = end);
            } else if let Some(colon) = memchr::memchr(b':', line).map(|at| line_start + at) {
                fields.push(Field { name: line_start..colon, value: colon + 1..end });
            }
        }
        fields.iter_mut().for_each(|field| field.trim(raw));
        Self { fields, body_start: start }
    }

    /// Names and trimmed values. After [`Self::parse`], they are sorted by [`name_order`].
    pub fn fields<'a>(&self, raw: &'a [u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.fields.iter().map(|field| (&raw[field.name.clone()], &raw[field.value.clone()]))
    }

    /// The values of all fields with this name.
    pub fn values<'a>(&self, raw: &'a [u8], name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.fields(raw)
            .filter(|(found, _)| found.eq_ignore_ascii_case(name.as_bytes()))
            .map(|(_, value)| value)
    }

    pub fn header<'a>(&self, raw: &'a [u8], name: &str) -> Option<&'a str> {
        str::from_utf8(self.values(raw, name).next()?).ok()
    }

    pub fn body_start(&self) -> usize {
        self.body_start
    }
}

impl Field {
    fn trim(&mut self, raw: &[u8]) {
        let value = raw[self.value.clone()].trim_ascii_start();
        let start = self.value.end - value.len();
        self.value = start..start + value.trim_ascii_end().len();
    }

    fn parse(line: &str, line_start: usize) -> Option<Self> {
        let name_len = line.bytes().position(|byte| !byte.is_ascii_alphanumeric() && byte != b'-')?;
        let value = line[name_len..].strip_prefix(':')?.trim_start_matches(is_space);
        let value_start = line_start + line.len() - value.len();
        (name_len > 0).then(|| Self {
            name: line_start..line_start + name_len,
            value: value_start..value_start + value.trim_end_matches(is_space).len(),
        })
    }
}

/// Orders header names by their bytes in lower case (UN-RFC 0002 §3).
pub(super) fn name_order(a: &[u8], b: &[u8]) -> Ordering {
    a.iter().map(u8::to_ascii_lowercase).cmp(b.iter().map(u8::to_ascii_lowercase))
}

/// The complete lines, each with its line end.
fn lines(raw: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memchr::memchr_iter(b'\n', raw)
        .scan(0, |start, newline| Some(std::mem::replace(start, newline + 1)..newline + 1))
}

fn is_continuation(line: &[u8]) -> bool {
    matches!(line, [b' ' | b'\t', ..])
}

fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| matches!(byte, b'\r' | b'\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strips_reader_headers_but_not_the_body() {
        let served = Bytes::from("path: x\r\nPathway: y\r\nXref: z\r\n\r\nPath: body\r\n");
        assert_eq!(strip_reader_headers(served), "Pathway: y\r\n\r\nPath: body\r\n");
    }

    #[test]
    fn leaves_a_clean_article_in_place() {
        let clean = Bytes::from("A: b\r\n\r\nPath: body\r\n");
        assert_eq!(strip_reader_headers(clean.clone()).as_ptr(), clean.as_ptr());
    }

    #[test]
    fn refuses_malformed_sections() {
        for text in ["A: b\r\n", ": b\r\n\r\n", "A b\r\n\r\n", "A: b\r\n c\r\n\r\n", "A: b\r\na: c\r\n\r\n"] {
            assert!(Layout::parse(text).is_none(), "{text:?}");
        }
    }
}
