//! A blocking NNTP client, for setting up and inspecting any server.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;

use super::articles::Article;
use super::wait::PATIENCE;
use super::wire::{Reply, Request, word};

pub struct Client {
    stream: BufReader<TcpStream>,
    pub greeting: Reply,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        Self::try_connect(address).unwrap_or_else(|error| panic!("cannot connect to {address}: {error}"))
    }

    pub fn try_connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let mut stream = BufReader::new(stream);
        let greeting = Reply::read(&mut stream)?;
        Ok(Self { stream, greeting })
    }

    pub fn into_socket(self) -> TcpStream {
        self.stream.into_inner()
    }

    pub fn try_send(&mut self, request: &Request) -> io::Result<Reply> {
        self.stream.get_mut().write_all(&request.to_bytes())?;
        Reply::read(&mut self.stream)
    }

    pub fn send(&mut self, request: &Request) -> Reply {
        self.try_send(request).unwrap_or_else(|error| panic!("no answer to {:?}: {error}", request.line))
    }

    pub fn command(&mut self, line: &str) -> Reply {
        self.send(&Request::line(line))
    }

    /// Sends bytes as they are, and reads the reply.
    pub fn send_raw(&mut self, bytes: &[u8]) -> Reply {
        self.stream
            .get_mut()
            .write_all(bytes)
            .and_then(|()| Reply::read(&mut self.stream))
            .expect("an answer")
    }

    /// Sends all requests without waiting for answers, and returns those in order.
    pub fn pipeline(&mut self, requests: &[Request]) -> Vec<Reply> {
        let mut writer = self.stream.get_ref().try_clone().expect("clone a socket");
        // A server stops reading while its answers go unread, so one thread cannot do both.
        thread::scope(|scope| {
            scope
                .spawn(move || requests.iter().try_for_each(|request| writer.write_all(&request.to_bytes())));
            requests.iter().map(|_| Reply::read(&mut self.stream).expect("a pipelined answer")).collect()
        })
    }

    pub fn log_in(&mut self, user: &str, password: &str) {
        self.command(&format!("AUTHINFO USER {user}")).expect(381);
        self.command(&format!("AUTHINFO PASS {password}")).expect(281);
    }

    /// Streams articles as a peer would.
    pub fn take_this<'a>(&mut self, articles: impl IntoIterator<Item = &'a Article>) -> Vec<Reply> {
        let request = |article: &Article| Request::block(format!("TAKETHIS {}", article.id), &*article.bytes);
        self.pipeline(&articles.into_iter().map(request).collect::<Vec<_>>())
    }

    /// Posts as a user would. Only this way does the server give its reason for a refusal.
    pub fn post(&mut self, article: &Article) -> Reply {
        self.command("POST").expect(340);
        self.send(&Request::block("", &*article.bytes))
    }

    /// The IDs of those articles that the server does not hold.
    pub fn missing<'a>(&mut self, articles: impl IntoIterator<Item = &'a Article>) -> Vec<&'a str> {
        let ids: Vec<_> = articles.into_iter().map(|article| article.id.as_str()).collect();
        let requests: Vec<_> = ids.iter().map(|id| Request::line(format!("STAT {id}"))).collect();
        let replies = self.pipeline(&requests);
        let answers = ids.into_iter().zip(replies);
        answers
            .filter_map(|(id, reply)| match reply.code() {
                223 => None,
                430 => Some(id),
                _ => panic!("unexpected reply {:?}", reply.status),
            })
            .collect()
    }

    /// The server's answer to a fingerprint that no set has, over all keys: equal exactly for equal sets.
    pub fn fingerprint(&mut self) -> Vec<String> {
        self.reconcile_everything(&format!("F {:032} 0", 0))
    }

    /// Every current key-bound manifest, as its item key and Message-ID.
    pub fn items(&mut self) -> BTreeMap<String, String> {
        let lines = self.reconcile_everything("L 0");
        lines[1..].iter().map(|line| (word(line, 0).to_owned(), word(line, 1).to_owned())).collect()
    }

    fn reconcile_everything(&mut self, claim: &str) -> Vec<String> {
        self.send(&Request::block("XUN-RECONCILE", format!("{:064} end {claim}\r\n", 0))).expect(295).lines()
    }
}
