//! Commands that we send, and how to read the reply to each.
//!
//! Arguments are typed values that cannot hold white space, so untrusted text cannot inject a command.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::framing::Framing;
use super::{Listing, NntpError, Reader, Spooled, escaped};
use crate::memory::Draw;
use crate::protocol::{BlobId, GroupId, MAX_ARTICLE, MessageId};

const STATUS_LINE: usize = 4096;
/// Room for the `Path` and `Xref` that readers get on top of an article.
const READER_HEADERS: usize = 1024;
const ARTICLE_BLOCK: usize = MAX_ARTICLE + READER_HEADERS;
/// The largest blob: 4 MiB, and 40 bytes more when encrypted (UN-RFC 0027 §3).
const LARGEST_BLOB: usize = (4 << 20) + 40;

/// One command with its block, ready to be written.
#[derive(Clone)]
pub struct Command {
    name: &'static str,
    line: Vec<u8>,
    /// The block is dot-stuffed only when written, since framing depends on the server.
    block: Option<Bytes>,
    shape: Shape,
    pub(super) draw: Option<Arc<Draw>>,
}

/// What follows the status line when the command succeeds.
#[derive(Clone)]
pub(super) enum Shape {
    Nothing,
    Block { code: u16, limit: usize },
    Manifests { count: usize },
    Blob { spill_to: PathBuf },
    Listing { spill_to: PathBuf },
}

impl Command {
    /// A command that is answered by a status line.
    pub fn new(name: &'static str, arguments: impl std::fmt::Display) -> Self {
        let line = format!("{name} {arguments}");
        let line = line.strip_suffix(' ').unwrap_or(&line);
        Self::of_line(name, [line.as_bytes(), b"\r\n"].concat())
    }

    /// A command whose last argument is a Message-ID.
    pub fn about(name: &'static str, id: &MessageId) -> Self {
        let mut bytes = Vec::with_capacity(64);
        bytes.extend_from_slice(name.as_bytes());
        bytes.push(b' ');
        id.write_to(&mut bytes);
        bytes.extend_from_slice(b"\r\n");
        Self::of_line(name, bytes)
    }

    fn of_line(name: &'static str, line: Vec<u8>) -> Self {
        Self { name, line, block: None, shape: Shape::Nothing, draw: None }
    }

    /// A block sent on its own, as after 335 to `IHAVE`.
    pub fn continuation(name: &'static str, content: Bytes) -> Self {
        Self::of_line(name, Vec::new()).sending(content)
    }

    /// `XUN-MANIFESTS` (UN-RFC 0041 §2).
    ///
    /// The server omits a manifest if `held` returns its ID for the group.
    pub fn manifests(groups: &[GroupId], held: impl Fn(&GroupId) -> Option<MessageId>) -> Self {
        let line =
            |group| held(group).map_or_else(|| format!("{group}\r\n"), |id| format!("{group} {id}\r\n"));
        let lines: String = groups.iter().map(line).collect();
        Self {
            shape: Shape::Manifests { count: groups.len() },
            ..Self::new("XUN-MANIFESTS", "").sending(lines.into())
        }
    }

    /// `BLOB` (UN-RFC 0027 §6.4). A large blob goes to a temporary file in `spill_to`.
    pub fn blob(id: &BlobId, spill_to: &Path) -> Self {
        Self { shape: Shape::Blob { spill_to: spill_to.into() }, ..Self::new("BLOB", id) }
    }

    /// Appends a block to the command.
    pub fn sending(self, content: Bytes) -> Self {
        Self { block: Some(content), ..self }
    }

    /// A reply with this code has a block of at most `limit` bytes.
    pub fn with_block(self, code: u16, limit: usize) -> Self {
        Self { shape: Shape::Block { code, limit }, ..self }
    }

    /// A 220 reply has an article of at most this size.
    pub fn with_article(self, largest: usize) -> Self {
        self.with_block(220, largest + READER_HEADERS)
    }

    /// The reply's block counts against `draw`, and is not read once that is overdrawn.
    pub fn drawing_on(self, draw: Option<&Arc<Draw>>) -> Self {
        Self { draw: draw.cloned(), ..self }
    }

    /// A 230 reply has Message-IDs, which go to a temporary file in `spill_to` if they are many.
    pub fn with_listing(self, spill_to: PathBuf) -> Self {
        Self { shape: Shape::Listing { spill_to }, ..self }
    }

    pub(super) fn expectation(&self) -> Expectation {
        Expectation {
            command: self.name,
            shape: self.shape.clone(),
            sent: self.size(),
            draw: self.draw.clone(),
        }
    }

    /// The commands as they go on the wire.
    pub(super) fn encode(commands: &[Self], framing: Framing) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(commands.iter().map(|command| command.size() + 8).sum());
        for Self { line, block, .. } in commands {
            bytes.extend_from_slice(line);
            block.iter().for_each(|content| framing.write_block(&mut bytes, content));
        }
        bytes
    }

    fn size(&self) -> usize {
        self.line.len() + self.block.as_ref().map_or(0, Bytes::len)
    }
}

#[derive(Default)]
pub struct Reply {
    command: &'static str,
    line: Bytes,
    pub code: u16,
    /// The block, if the reply has one.
    pub body: Bytes,
    /// The content of a 226.
    pub blob: Option<Box<Spooled>>,
    /// The replies inside a 296, one per group.
    pub parts: Vec<Reply>,
    /// The Message-IDs of a 230.
    pub listing: Option<Box<Listing>>,
}

impl Reply {
    pub async fn read(reader: &mut Reader, command: &'static str) -> Result<Self, NntpError> {
        // Callers would take `TooLarge` to mean that the article is too large.
        let line = reader.line(STATUS_LINE).await.map_err(|error| match error {
            NntpError::TooLarge(limit) => {
                NntpError::Malformed(format!("a status line of over {limit} bytes"))
            }
            other => other,
        })?;
        let code = match line[..] {
            [a @ b'1'..=b'5', b @ b'0'..=b'9', c @ b'0'..=b'9', ref rest @ ..]
                if rest.first().is_none_or(|&next| next == b' ') =>
            {
                [a, b, c].iter().fold(0, |code, digit| code * 10 + u16::from(digit - b'0'))
            }
            _ => return Err(NntpError::Malformed(escaped(line))),
        };
        if code == 400 {
            return Err(NntpError::Unavailable(escaped(line)));
        }
        Ok(Self { command, line, code, ..Self::default() })
    }

    /// The text after the code, or nothing if that is not UTF-8.
    pub fn text(&self) -> &str {
        self.line.get(4..).and_then(|text| str::from_utf8(text).ok()).unwrap_or_default()
    }

    /// The `index`th word after the code.
    pub fn word(&self, index: usize) -> &str {
        self.text().split_ascii_whitespace().nth(index).unwrap_or_default()
    }

    /// The Message-ID and article of a 220.
    pub fn into_article(self) -> Option<(MessageId, Bytes)> {
        Some((MessageId::parse(self.word(1).as_bytes()).filter(|_| self.code == 220)?, self.body))
    }

    pub fn expect(self, code: u16) -> Result<Self, NntpError> {
        if self.code == code { Ok(self) } else { Err(self.unexpected()) }
    }

    /// The status line, escaped for display.
    pub(super) fn shown(&self) -> String {
        escaped(&self.line)
    }

    /// The error for a reply that denies us reader access.
    pub(super) fn refusal(&self) -> NntpError {
        match self.code {
            403 => NntpError::Unavailable(self.shown()),
            480 | 483 | 502 => NntpError::Denied(self.shown()),
            _ => self.unexpected(),
        }
    }

    /// The error for a reply that makes no sense here.
    pub fn unexpected(&self) -> NntpError {
        NntpError::Unexpected { command: self.command, reply: self.shown() }
    }
}

/// What must be known of a command to read its reply.
pub(super) struct Expectation {
    command: &'static str,
    shape: Shape,
    pub(super) sent: usize,
    draw: Option<Arc<Draw>>,
}

impl Expectation {
    pub(super) async fn read(&self, reader: &mut Reader) -> Result<Reply, NntpError> {
        if self.draw.as_ref().is_some_and(|draw| draw.is_overdrawn()) {
            return Err(NntpError::NoRoom);
        }
        let mut reply = Reply::read(reader, self.command).await?;
        match (&self.shape, reply.code) {
            (&Shape::Block { code, limit }, _) if code == reply.code => {
                reply.body = reader.block(limit).await?;
                self.draw.iter().for_each(|draw| draw.spend(reply.body.len()));
            }
            (&Shape::Manifests { count }, 296) if reply.word(0).parse() == Ok(count) => {
                for _ in 0..count {
                    let mut part = Reply::read(reader, self.command).await?;
                    if part.code == 220 {
                        part.body = reader.block(ARTICLE_BLOCK).await?;
                    }
                    reply.parts.push(part);
                }
            }
            (Shape::Manifests { .. }, 296) => return Err(reply.unexpected()),
            (Shape::Blob { spill_to }, 226) => match reply.word(0).parse() {
                Ok(size @ ..=LARGEST_BLOB) => {
                    reply.blob = Some(Spooled::receive(reader, size, spill_to).await?.into())
                }
                _ => return Err(NntpError::TooLarge(LARGEST_BLOB)),
            },
            (Shape::Listing { spill_to }, 230) => {
                reply.listing = Some(Box::new(Listing::receive(reader, spill_to).await?))
            }
            _ => {}
        }
        Ok(reply)
    }
}
