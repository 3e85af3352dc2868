//! Opening a connection to a plain server, which either serves articles on it or takes them (RFC 3977 §3.4.2).
//!
//! INN answers with innd, which takes articles, and hands the connection to nnrpd at `MODE READER`. The switch is
//! one-way, and innd refuses it after a login, so the mode is chosen first.

use std::time::Duration;

use super::handshake::log_in_by_password;
use super::{Capabilities, Command, Connection, Endpoint, Greeting, NntpError, Reply, parse_time};
use crate::protocol::{Network, NodeInfo, Policy, Timestamp};
use crate::reconcile::Scope;

/// What a connection is for. An Unseenet server allows both uses on one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `NEWNEWS`, `ARTICLE`, `DATE` and the like.
    Reader,
    /// `CHECK`, `TAKETHIS`, `IHAVE` and `STAT`.
    Transit,
}

impl Endpoint {
    /// Continues the handshake after the first `CAPABILITIES`, which gave `offered`.
    pub(super) async fn enter_mode(
        &self,
        connection: &mut Connection,
        offered: &Capabilities,
        round_trip: Duration,
    ) -> Result<Greeting, NntpError> {
        // A paused innd leaves out MODE-READER, and says why only when asked.
        if self.mode == Mode::Reader && !offered.has("READER") {
            let reply = connection.ask(Command::new("MODE", "READER")).await?;
            if !matches!(reply.code, 200 | 201 | 500) {
                return Err(reply.refusal());
            }
        }
        // Our address may be enough, so later capabilities decide, not the login's result.
        if let Some((user, password)) = &self.credentials.password {
            log_in_by_password(connection, user, password).await?;
        }
        let question = match self.mode {
            Mode::Reader => Command::new("DATE", ""),
            Mode::Transit => Command::new("MODE", "STREAM"),
        };
        let replies = connection.converse(&[Capabilities::command(), question]).await?;
        let (capabilities, answer) = (Capabilities::from_reply(&replies[0]), &replies[1]);
        // innd agrees to MODE STREAM even before a login that it will insist on.
        let may_offer = capabilities.is_empty() || capabilities.has("IHAVE") || capabilities.has("STREAMING");
        Ok(Greeting {
            network: Network::Plain,
            is_for_transit: self.mode == Mode::Transit,
            logged_in: may_offer,
            streams: may_offer && answer.code == 203,
            date: if self.mode == Mode::Reader { date(answer)? } else { 0 },
            info: NodeInfo {
                name: String::new(),
                software: capabilities.implementation(),
                node_key: None,
                policy: Policy::permissive(),
                blobs: Default::default(),
                key_bound: None,
            },
            scope: Scope::all(),
            capabilities,
            round_trip,
        })
    }
}

fn date(reply: &Reply) -> Result<Timestamp, NntpError> {
    parse_time(reply.word(0)).filter(|_| reply.code == 111).ok_or_else(|| reply.refusal())
}
