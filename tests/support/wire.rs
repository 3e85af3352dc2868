//! NNTP framing, kept apart from the engine's so that a fault in one cannot hide a fault in the other.

use std::io::{self, BufRead, ErrorKind};

/// A command, or the article that follows a go-ahead, as a client sent it.
pub struct Request {
    /// The command line without its line end. Empty for an article sent after `IHAVE` or `POST`.
    pub line: String,
    /// The block that came with it, without dot-stuffing.
    pub block: Option<Vec<u8>>,
}

impl Request {
    pub fn line(line: impl Into<String>) -> Self {
        Self { line: line.into(), block: None }
    }

    pub fn block(line: impl Into<String>, block: impl Into<Vec<u8>>) -> Self {
        Self { line: line.into(), block: Some(block.into()) }
    }

    pub fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let line = read_line(reader)?;
        let block = block_follows(&line).then(|| read_block(reader)).transpose()?;
        Ok(Self { line, block })
    }

    pub fn verb(&self) -> &str {
        word(&self.line, 0)
    }

    pub fn argument(&self) -> &str {
        word(&self.line, 1)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if !self.line.is_empty() {
            write_line(&mut bytes, &self.line);
        }
        if let Some(block) = &self.block {
            write_block(&mut bytes, block);
        }
        bytes
    }
}

/// A server's whole answer to one request.
#[derive(Debug)]
pub struct Reply {
    /// The status line without its line end.
    pub status: String,
    pub body: Body,
}

/// What follows a status line.
#[derive(Debug)]
pub enum Body {
    None,
    /// A block, without dot-stuffing.
    Block(Vec<u8>),
    /// The counted octets of `BLOB`.
    Octets(Vec<u8>),
    /// The answers within one to `XUN-MANIFESTS`.
    Replies(Vec<Reply>),
}

impl Reply {
    pub fn line(status: impl Into<String>) -> Self {
        Self { status: status.into(), body: Body::None }
    }

    pub fn block(status: impl Into<String>, block: impl Into<Vec<u8>>) -> Self {
        Self { status: status.into(), body: Body::Block(block.into()) }
    }

    /// Not for `LISTGROUP` and `XUN-WATCH`, whose codes do not tell where the answer ends.
    pub fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let status = read_line(reader)?;
        let count = || word(&status, 1).parse::<usize>().map_err(io::Error::other);
        let body = match word(&status, 0) {
            "100" | "101" | "215" | "220" | "221" | "222" | "224" | "225" | "230" | "295" => {
                Body::Block(read_block(reader)?)
            }
            "226" => {
                let mut octets = vec![0; count()?];
                reader.read_exact(&mut octets)?;
                Body::Octets(octets)
            }
            "296" => Body::Replies((0..count()?).map(|_| Self::read(reader)).collect::<io::Result<_>>()?),
            _ => Body::None,
        };
        Ok(Self { status, body })
    }

    pub fn code(&self) -> u16 {
        word(&self.status, 0).parse().unwrap_or_else(|_| panic!("no reply code in {:?}", self.status))
    }

    #[track_caller]
    pub fn expect(self, code: u16) -> Self {
        assert_eq!(self.code(), code, "unexpected reply {:?}", self.status);
        self
    }

    /// The block or the octets; empty if there are none.
    pub fn data(&self) -> &[u8] {
        match &self.body {
            Body::Block(data) | Body::Octets(data) => data,
            Body::None | Body::Replies(_) => &[],
        }
    }

    pub fn lines(&self) -> Vec<String> {
        String::from_utf8_lossy(self.data()).lines().map(str::to_owned).collect()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_line(&mut bytes, &self.status);
        match &self.body {
            Body::None => {}
            Body::Block(block) => write_block(&mut bytes, block),
            Body::Octets(octets) => bytes.extend(octets),
            Body::Replies(replies) => bytes.extend(replies.iter().flat_map(Self::to_bytes)),
        }
        bytes
    }
}

/// The nth word of a line, or an empty one.
pub fn word(line: &str, n: usize) -> &str {
    line.split_whitespace().nth(n).unwrap_or_default()
}

/// Whether this command brings a block without waiting for a go-ahead.
pub fn block_follows(command: &str) -> bool {
    matches!(word(command, 0), "TAKETHIS" | "XUN-RECONCILE" | "XUN-MANIFESTS")
}

pub fn read_block(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut block = Vec::new();
    loop {
        let line = read_raw_line(reader)?;
        if line == b".\r\n" {
            return Ok(block);
        }
        block.extend(line.strip_prefix(b".").unwrap_or(&line));
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_raw_line(reader)?).trim_end().to_owned())
}

fn read_raw_line(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

fn write_line(bytes: &mut Vec<u8>, line: &str) {
    bytes.extend(line.as_bytes());
    bytes.extend(b"\r\n");
}

fn write_block(bytes: &mut Vec<u8>, block: &[u8]) {
    for line in block.split_inclusive(|&byte| byte == b'\n') {
        if line.starts_with(b".") {
            bytes.push(b'.');
        }
        bytes.extend(line);
    }
    bytes.extend(b".\r\n");
}
