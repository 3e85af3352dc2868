//! NNTP as INN frames it: only CRLF ends a line, so a bare line feed is content.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use crate::support::Client;

/// Requests go out before any answer is read, so either they or their answers must be short.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(client: Client) -> Self {
        Self(BufReader::new(client.into_socket()))
    }

    pub fn send(&mut self, command: &str) {
        self.write(format!("{command}\r\n").as_bytes());
    }

    pub fn send_block(&mut self, block: &[u8]) {
        let mut stuffed = Vec::new();
        for line in lines(block) {
            if line.starts_with(b".") {
                stuffed.push(b'.');
            }
            stuffed.extend(line);
        }
        stuffed.extend(b".\r\n");
        self.write(&stuffed);
    }

    pub fn status(&mut self) -> String {
        String::from_utf8_lossy(&self.line()).trim_end().to_owned()
    }

    /// A block, without dot-stuffing.
    pub fn block(&mut self) -> Vec<u8> {
        let mut block = Vec::new();
        loop {
            let line = self.line();
            if line == b".\r\n" {
                return block;
            }
            block.extend(line.strip_prefix(b".").unwrap_or(&line));
        }
    }

    fn line(&mut self) -> Vec<u8> {
        let mut line = Vec::new();
        while !line.ends_with(b"\r\n") {
            assert_ne!(self.0.read_until(b'\n', &mut line).expect("read from INN"), 0, "INN hung up");
        }
        line
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).expect("write to INN");
    }
}

/// The lines of a text, each with its CRLF.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = memchr::memmem::find(text, b"\r\n").map_or(text.len(), |at| at + 2);
        text.split_off(..length).filter(|line| !line.is_empty())
    })
}

pub fn has_bare_line_ends(text: &[u8]) -> bool {
    lines(text)
        .any(|line| memchr::memchr2(b'\r', b'\n', line.strip_suffix(b"\r\n").unwrap_or(line)).is_some())
}
