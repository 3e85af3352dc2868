//! Engines that answer NNTP, and ways to call them.

use std::fs;

use instep::protocol::{Challenge, SecretKey, open_vault};

use super::articles::Article;
use super::client::Client;
use super::config::Peer;
use super::engine::Engine;
use super::node::{Node, PASSPHRASE};
use super::report::Report;
use super::wire::Reply;

/// The name and password of the peer that tests log in as.
const CALLER: &str = "caller";

impl Engine {
    /// A listening engine whose embedded store charges what a [`Node`] does.
    pub fn embedded() -> Self {
        let mut engine = Self::new();
        engine.set("policy.min_pow", 6).set("policy.min_ripe", "-").take_calls();
        engine
    }

    /// Makes it listen, and lets [`Self::client`] log in.
    pub fn take_calls(&mut self) -> &mut Self {
        let caller = Peer::new(CALLER, self.address()).set("password", CALLER).passive();
        self.listen().peer(caller)
    }

    /// How others configure this engine, under a name of their choice.
    pub fn as_peer_named(&self, name: &str) -> Peer {
        self.as_peer().set("name", name)
    }

    pub fn stranger(&self) -> Client {
        Client::connect(self.address())
    }

    /// A connection that is logged in as a peer.
    pub fn client(&self) -> Client {
        let mut client = self.stranger();
        client.log_in(CALLER, CALLER);
        client
    }

    /// Pushes articles as a peer would. It must accept them all.
    #[track_caller]
    pub fn load<'a>(&self, articles: impl IntoIterator<Item = &'a Article>) {
        self.client().take_this(articles).into_iter().for_each(|reply| drop(reply.expect(239)));
    }

    /// Runs one pass with one peer, which must succeed. [`Self::sync`] would dial the caller too.
    #[track_caller]
    pub fn sync_with(&self, peer: &str) -> Report {
        Report::parse(self.run(&["sync", "--json", "--peer", peer]).success())
    }

    pub fn has(&self, article: &Article) -> bool {
        self.client().missing([article]).is_empty()
    }
}

impl Node {
    pub fn secret_key(&self) -> SecretKey {
        open_vault(&fs::read(self.key_vault()).expect("read a vault"), PASSPHRASE).expect("open a vault")
    }
}

impl Client {
    pub fn challenge(&mut self, key: &SecretKey) -> Challenge {
        let reply = self.command(&format!("XUN-PEER {}", key.public())).expect(383);
        Challenge::parse(&reply.status["383 ".len()..]).expect("a challenge")
    }

    pub fn prove(&mut self, key: &SecretKey) -> Reply {
        let proof = self.challenge(key).prove(key);
        self.command(&format!("XUN-PEER-PROOF {proof}"))
    }

    /// The reply code to an article that is streamed as a peer would.
    pub fn push(&mut self, article: &Article) -> u16 {
        self.take_this([article])[0].code()
    }
}
