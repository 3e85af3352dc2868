//! The canonical form, which the signature, the Message-ID and the stamp all cover (UN-RFC 0002 §3-4).

use super::MessageId;
use super::encoding::sha256;
use super::keys::Signature;

const SIGNING_LABEL: &[u8] = b"UNSEENET-ARTICLE-1\0";

/// Headers that are added after signing (UN-RFC 0002 §3, 0025 §3.4).
const UNSIGNED: [&str; 7] = [
    "Message-ID",
    "Signature",
    "Proof-Of-Work",
    "Member-Signature",
    "Approved-By",
    "Approval",
    "Key-Ripening",
];

/// The signing label and then the canonical form, so that verifying needs no second copy.
pub(super) struct Canonical(Vec<u8>);

impl Canonical {
    /// Builds the form from `fields`, which must be trimmed and sorted by name.
    pub fn new<'a>(fields: impl Iterator<Item = (&'a [u8], &'a [u8])>, body: &[u8]) -> Self {
        const USUAL_HEADER_BYTES: usize = 512;
        let mut form = Vec::with_capacity(USUAL_HEADER_BYTES + body.len());
        form.extend_from_slice(SIGNING_LABEL);
        for (name, value) in fields {
            if !UNSIGNED.iter().any(|unsigned| unsigned.as_bytes().eq_ignore_ascii_case(name)) {
                form.extend(name.iter().map(u8::to_ascii_lowercase));
                form.extend_from_slice(b": ");
                write_line(value, &mut form);
            }
        }
        form.extend_from_slice(b"\r\n");
        write_body(body, &mut form);
        Self(form)
    }

    pub fn signed_message(&self) -> &[u8] {
        &self.0
    }

    pub fn digest(&self) -> [u8; 32] {
        sha256(&[self.form()])
    }

    pub fn message_id(&self, signature: &Signature) -> MessageId {
        let digest = sha256(&[b"UNSEENET-MSGID-1\0", self.form(), signature.as_bytes()]);
        MessageId::from_packed(std::array::from_fn(|index| digest[index]))
    }

    fn form(&self) -> &[u8] {
        &self.0[SIGNING_LABEL.len()..]
    }
}

/// Appends a body with CRLF for each line end, and at least one at its end.
///
/// As on servers, a lone CR ends a line too, and CRs directly before an LF are part of that line end.
pub(super) fn write_body(body: &[u8], out: &mut Vec<u8>) {
    let body = body.strip_suffix(b"\n").unwrap_or(body);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', body).chain([body.len()]) {
        let mut line = &body[start..end];
        while let [before @ .., b'\r'] = line {
            line = before;
        }
        while let Some(lone_cr) = memchr::memchr(b'\r', line) {
            write_line(&line[..lone_cr], out);
            line = &line[lone_cr + 1..];
        }
        write_line(line, out);
        start = end + 1;
    }
}

fn write_line(line: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(line);
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_end_becomes_crlf() {
        for (body, canonical) in
            [("", "\r\n"), ("a", "a\r\n"), ("a\rb\nc\r\n\r\n", "a\r\nb\r\nc\r\n\r\n"), ("a\r\r\n", "a\r\n")]
        {
            let mut out = Vec::new();
            write_body(body.as_bytes(), &mut out);
            assert_eq!(out, canonical.as_bytes(), "{body:?}");
        }
    }
}
