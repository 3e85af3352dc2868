//! Repair: its endpoint, its report, and the articles that call for it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::acceptor::Acceptor;
use super::articles::{Article, Author, in_parallel, now};
use super::engine::Engine;
use super::port::Port;
use super::wait::PATIENCE;
use super::wire::word;

/// What `instep sync --repair --json` says of a repair.
#[derive(Debug, Deserialize)]
pub struct Repaired {
    pub way: String,
    pub finished: bool,
    pub rounds: u32,
    pub fetched: usize,
}

impl Engine {
    /// Makes the daemon serve repairs on the port returned.
    pub fn serve_repairs(&mut self) -> Port {
        let port = Port::reserve();
        self.set("repair_http", port.address().to_string());
        port
    }

    /// Runs one pass with a repair, which must succeed.
    #[track_caller]
    pub fn repair_from(&self, peer: &str) -> Repaired {
        let output = self.run(&["sync", "--repair", "--json", "--peer", peer]).success();
        let report: Value = serde_json::from_str(&output.stdout).expect("a JSON report");
        Repaired::deserialize(&report["peers"][0]["repair"]).expect("a repair in the report")
    }
}

impl Author {
    /// A different post for each number, dated this many days back.
    pub fn old_posts(&self, manifest: &Article, days: i64, numbers: Range<u32>) -> Vec<Article> {
        let (date, headers) = (now() - TimeDelta::days(days), [("From", "tester"), ("Subject", "Old")]);
        in_parallel(numbers, |n| self.sign(&manifest.group, date, &headers, &format!("Post {n}")))
    }

    pub fn cancel(&self, post: &Article) -> Article {
        self.sign(&post.group, now(), &[("Control", &format!("cancel {}", post.id))], "")
    }

    pub fn edit(&self, post: &Article) -> Article {
        let headers = [("From", "tester"), ("Subject", "Edited"), ("Supersedes", &post.id)];
        self.sign(&post.group, now(), &headers, "Better.")
    }
}

/// The status code and body of one request.
pub fn http(address: SocketAddr, method: &str, path: &str, content_type: &str, body: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).expect("connect to an endpoint");
    stream.set_read_timeout(Some(PATIENCE)).expect("set a timeout");
    let length = body.len();
    // HTTP/1.0 rules out chunks, and ends the body by closing.
    let request = format!(
        "{method} {path} HTTP/1.0\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\r\n{body}"
    );
    let mut response = Vec::new();
    // A server that refuses a body resets the connection, after its answer.
    let _ = stream.write_all(request.as_bytes());
    let _ = stream.read_to_end(&mut response);
    let response = String::from_utf8(response).expect("a response in UTF-8");
    let (head, body) = response.split_once("\r\n\r\n").expect("an HTTP response");
    (word(head, 1).parse().expect("a status code"), body.to_owned())
}

/// An endpoint whose fingerprint never matches, and which closes its connection unannounced after each answer.
pub struct EndlessEndpoint(Acceptor);

impl EndlessEndpoint {
    pub fn start() -> Self {
        Self(Acceptor::start(answer_endlessly))
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.address())
    }
}

fn answer_endlessly(mut client: &TcpStream) -> io::Result<()> {
    let (mut reader, mut length) = (BufReader::new(client), 0);
    for line in reader.by_ref().lines() {
        match line?.to_lowercase().as_str() {
            "" => break,
            line if line.starts_with("content-length:") => length = word(line, 1).parse().unwrap_or(0),
            _ => {}
        }
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    let answer = match serde_json::from_slice::<Value>(&body) {
        Ok(round) => {
            json!({ "ranges": [{ "kind": "fingerprint", "range": round["message"]["ranges"][0]["range"], "fp": "" }] })
        }
        Err(_) => json!({ "capabilities": ["negentropy"] }),
    };
    let answer = answer.to_string();
    client
        .write_all(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{answer}", answer.len()).as_bytes())
}
