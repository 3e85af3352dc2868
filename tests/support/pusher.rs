//! A peer that pushes to an engine which may die at any moment, and keeps account of what it was promised.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::articles::Article;
use super::client::Client;
use super::config::Peer;
use super::engine::Engine;
use super::wait::eventually;
use super::wire::Request;

const NAME: &str = "pusher";

/// All its articles are good ones, so `438` can only mean that the engine has it.
pub struct Pusher {
    engine: SocketAddr,
    /// Still to be offered, the last first.
    pub waiting: Vec<Article>,
    /// Answered with `239` or `438`, and so never offered again.
    pub acknowledged: Vec<Article>,
}

impl Pusher {
    /// Becomes a peer of the engine.
    pub fn to(engine: &mut Engine) -> Self {
        let address = engine.address();
        engine.listen().peer(Peer::new(NAME, address).set("password", NAME).passive());
        Self { engine: address, waiting: Vec::new(), acknowledged: Vec::new() }
    }

    /// Pushes until everything is acknowledged.
    #[track_caller]
    pub fn finish(&mut self) {
        eventually("the engine has taken everything", || {
            self.push(&AtomicUsize::new(0)).is_ok() && self.waiting.is_empty()
        });
    }

    /// Pushes, and lets `fault` strike at a random moment of that.
    pub fn push_until(&mut self, fault: impl FnOnce()) {
        let (answered, enough) =
            (AtomicUsize::new(0), super::draw(0..self.waiting.len().min(30) as u64 + 1) as usize);
        thread::scope(|scope| {
            let pushing = scope.spawn(|| self.push(&answered));
            while answered.load(Ordering::Relaxed) < enough && !pushing.is_finished() {
                thread::sleep(Duration::from_micros(200));
            }
            thread::sleep(Duration::from_micros(super::draw(0..5000)));
            fault();
        });
    }

    /// Offers the next article, and returns the last reply code.
    pub fn offer_one(&mut self) -> u16 {
        self.connect().and_then(|mut client| self.offer(&mut client)).expect("the engine answers")
    }

    /// Asserts that the engine serves every acknowledged article, octet for octet.
    #[track_caller]
    pub fn assert_nothing_lost(&self) {
        let ask = |article: &Article| Request::line(format!("ARTICLE {}", article.id));
        let requests: Vec<_> = self.acknowledged.iter().map(ask).collect();
        let replies = self.connect().expect("log in").pipeline(&requests);
        for (article, reply) in self.acknowledged.iter().zip(replies) {
            assert_eq!(reply.code(), 220, "{} was acknowledged, but now: {}", article.id, reply.status);
            assert!(reply.data() == article.bytes, "{} has changed", article.id);
        }
    }

    /// Goes on until the end, the first "later", or the loss of the connection.
    fn push(&mut self, answered: &AtomicUsize) -> io::Result<()> {
        let mut client = self.connect()?;
        while !self.waiting.is_empty() && self.offer(&mut client)? != 431 {
            answered.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    }

    fn offer(&mut self, client: &mut Client) -> io::Result<u16> {
        let article = self.waiting.last().expect("an article to offer");
        let mut reply = client.try_send(&Request::line(format!("CHECK {}", article.id)))?;
        if reply.code() == 238 {
            reply = client.try_send(&Request::block(format!("TAKETHIS {}", article.id), &*article.bytes))?;
        }
        match reply.code() {
            // `439` is the reply to a copy that arrived by another way since the `238`.
            239 | 438 | 439 => self.acknowledged.extend(self.waiting.pop()),
            431 => {}
            _ => panic!("unexpected reply {:?}", reply.status),
        }
        Ok(reply.code())
    }

    fn connect(&self) -> io::Result<Client> {
        let mut client = Client::try_connect(self.engine)?;
        client.try_send(&Request::line(format!("AUTHINFO USER {NAME}")))?;
        client.try_send(&Request::line(format!("AUTHINFO PASS {NAME}")))?.expect(281);
        Ok(client)
    }
}
