//! Who is calling (UN-RFC 0016 §4, RFC 4643). The address earns no trust: onion traffic comes from loopback.

use std::sync::Arc;
use std::time::Duration;

use super::admission::Room;
use super::request::Request;
use super::session::{Caller, End, Session};
use crate::actors::Peer;
use crate::protocol::{Challenge, PublicKey};

const ATTEMPTS: u64 = 3;
/// The user name of a feed that logs in with `feed_password`.
const HOME_USER: &str = "home";

impl Session {
    /// Ends the session of a caller who has no place, or whose login a reload has withdrawn.
    pub(super) fn check_standing(&mut self, request: &Request) -> Result<(), End> {
        if self.place.room == Room::Lobby && !request.is_for_the_lobby() {
            self.turned_away("connections");
            return Err(End::Saying("400 too many connections"));
        }
        self.check_login()
    }

    pub(super) fn check_login(&mut self) -> Result<(), End> {
        if let Caller::Peer(peer) = &mut self.caller {
            let is_same = |now: &Arc<Peer>| {
                (now.config.key, &now.config.password) == (peer.config.key, &peer.config.password)
            };
            // A node drops the article that it is offering on a 400, but keeps it if the connection just ends.
            *peer = self.listener.peers.get(&peer.config.name).filter(is_same).ok_or(End::Abruptly)?;
        }
        Ok(())
    }

    /// Known and unknown keys get the same answer, so that nobody can probe for our peers.
    pub(super) async fn challenge(&mut self, client: PublicKey) {
        // Home may have only just come up. If it has not, its key is not needed.
        let _ = self.context.home.terms().await;
        let keys = &self.context.keys;
        let server = if self.is_home(&client) { &keys.engine } else { &keys.identity };
        let challenge = Challenge { server: server.public(), nonce: rand::random() };
        self.out.line(format_args!("383 {challenge}"));
        self.login.challenge = Some((client, challenge));
    }

    pub(super) async fn log_in_by_key(&mut self, proof: &str) -> Result<(), End> {
        let Some((client, challenge)) = self.login.challenge.take() else {
            self.out.line("482 XUN-PEER comes first");
            return Ok(());
        };
        let peer = self.listener.peers.all().into_iter().find(|peer| peer.config.key == Some(client));
        let caller = if self.is_home(&client) { Some(Caller::Home) } else { peer.map(Caller::Peer) };
        let is_proven = challenge.verify(&client, proof);
        self.conclude(caller.filter(|_| is_proven)).await
    }

    pub(super) fn name_user(&mut self, name: String) {
        self.login.user = Some(name);
        self.out.line("381 password, please");
    }

    pub(super) async fn log_in_by_password(&mut self, attempt: &str) -> Result<(), End> {
        let Some(user) = self.login.user.take() else {
            self.out.line("482 AUTHINFO USER comes first");
            return Ok(());
        };
        let peer =
            self.listener.peers.get(&user).filter(|peer| {
                peer.config.password.as_ref().is_some_and(|password| password.matches(attempt))
            });
        let feed_password = self.context.config.server().and_then(|server| server.feed_password.as_ref());
        let is_home = user == HOME_USER && feed_password.is_some_and(|password| password.matches(attempt));
        self.conclude(if is_home { Some(Caller::Home) } else { peer.map(Caller::Peer) }).await
    }

    /// Whether the caller must log in before anything else, so as not to read with the rights of our address.
    pub(super) async fn must_log_in(&mut self) -> Result<bool, End> {
        Ok(self.caller.is_stranger() && self.context.home.network().await?.trusts_addresses())
    }

    fn is_home(&self, key: &PublicKey) -> bool {
        let home = &self.context.home;
        home.server().is_some()
            && home.known_terms().is_some_and(|terms| terms.info.node_key.as_ref() == Some(key))
    }

    async fn conclude(&mut self, caller: Option<Caller>) -> Result<(), End> {
        let Some(caller) = caller else {
            self.turned_away("login");
            self.login.failures += 1;
            tokio::time::sleep(Duration::from_secs(self.login.failures)).await;
            if self.login.failures == ATTEMPTS {
                return Err(End::Saying("481 not accepted"));
            }
            self.out.line("481 not accepted");
            return Ok(());
        };
        let name = match &caller {
            Caller::Peer(peer) => {
                peer.shows_life();
                Some(peer.config.name.clone())
            }
            Caller::Home | Caller::Stranger => None,
        };
        self.place.enter(Room::Known(name));
        self.reader.set_frugal(false);
        self.caller = caller;
        self.out.line("281 welcome");
        Ok(())
    }
}
