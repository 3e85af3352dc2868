//! A real Prometheus that scrapes one engine.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Port, Process, eventually};

pub struct Prometheus {
    _process: Process,
    port: Port,
    _directory: TempDir,
}

impl Prometheus {
    pub fn scraping(target: &str) -> Self {
        let (directory, port) = (TempDir::new().unwrap(), Port::reserve());
        // JSON is YAML too.
        let job = json!({ "job_name": "instep", "scrape_interval": "1s", "static_configs": [{ "targets": [target] }] });
        fs::write(directory.path().join("config"), json!({ "scrape_configs": [job] }).to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.current_dir(&directory).args(["--config.file=config", "--storage.tsdb.path=data"]);
        let mut process =
            Process::spawn("prometheus", command.arg(format!("--web.listen-address={}", port.address())));
        process.wait_until_listening(port.address());
        let started = Self { _process: process, port, _directory: directory };
        eventually("Prometheus is ready", || started.get("/-/ready").contains("is Ready"));
        started
    }

    /// The series that a query returns now. It must be valid.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<Value> {
        let escaped: String = query.bytes().map(|octet| format!("%{octet:02x}")).collect();
        let answer: Value =
            serde_json::from_str(&self.get(&format!("/api/v1/query?query={escaped}"))).unwrap();
        answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {answer}")).clone()
    }

    fn get(&self, path: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(self.port.address()).unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response.split_once("\r\n\r\n").expect("an HTTP response").1.to_owned()
    }
}
