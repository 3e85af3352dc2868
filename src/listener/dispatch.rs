//! Accepting connections, and handing each command to the code that answers it.

use std::sync::Arc;

use tokio::net::TcpListener;

use super::admission::Admission;
use super::request::{Request, Selector};
use super::session::{Caller, End, Incoming, Listener, Session};
use crate::actors::Handles;
use crate::nntp::{NntpError, format_time};
use crate::runtime::serve_connections;

/// Serves until dropped, which closes every connection.
pub async fn serve(handles: Handles, socket: &TcpListener) {
    let Handles { context, peers, intake, feed, files, partial, .. } = handles;
    let (admission, (snapshots, lists_no_state)) =
        (Arc::new(Admission::new(&context.config.limits)), Default::default());
    let listener =
        Arc::new(Listener { peers, intake, feed, files, partial, admission, snapshots, lists_no_state });
    // Admission limits the connections, in a way that leaves room for peers.
    serve_connections(socket, |stream| Session::new(&listener, stream).run()).await
}

impl Session {
    async fn run(mut self) {
        self.out.line(if self.relays_to_home { "200 instep ready" } else { "201 instep ready" });
        let evicted = self.place.evicted.clone();
        match evicted.run_until_cancelled(self.converse()).await {
            Some(End::Saying(line)) => self.out.line(line),
            Some(End::Failed(failure)) => {
                tracing::debug!("closing a client's connection: {failure}");
                self.out.line("400 not serving now; try again later");
            }
            Some(End::Broken(error @ NntpError::TooLarge(_))) if let Caller::Peer(peer) = &self.caller => {
                peer.metrics.errors[error.kind()].inc();
                tracing::warn!(peer = peer.config.name, "closing the peer's connection: it {error}");
            }
            Some(End::Abruptly) => {}
            Some(End::Broken(_)) | None => return,
        }
        // Nothing is left to do about a client that does not take its last words.
        let _ = evicted.run_until_cancelled(self.out.flush()).await;
    }

    async fn converse(&mut self) -> End {
        loop {
            if let Err(end) = self.serve_next().await {
                return end;
            }
        }
    }

    async fn serve_next(&mut self) -> Result<(), End> {
        let request = match self.next_request().await? {
            Incoming::Own(request) => request,
            // This connection began before home's kind was known.
            Incoming::ForHome(_) if self.context.home.network().await?.trusts_addresses() => {
                return Err(End::Saying("400 connect again"));
            }
            Incoming::ForHome(command) => {
                self.check_login()?;
                self.count(1).await;
                return self.relay(command).await;
            }
        };
        self.check_standing(&request)?;
        self.context.metrics.listener_commands.inc();
        // Home collects files as a stranger, so `BLOB` is charged by its answer.
        let is_free = request.is_login() || matches!(request, Request::Blob(_) | Request::Quit);
        self.charge(usize::from(!is_free)).await;
        match request {
            _ if request.reads_home() && self.must_log_in().await? => self.out.line("480 log in first"),
            Request::Read(part, Selector::Id(id)) => {
                let mut reads = vec![(part, id)];
                while let Some(Request::Read(part, Selector::Id(id))) = self
                    .next_in_batch(reads.len(), |next| matches!(next, Request::Read(_, Selector::Id(_))))
                    .await?
                {
                    reads.push((part, id));
                }
                self.count(reads.len() - 1).await;
                self.read_by_id(reads).await?;
            }
            Request::Check(_) | Request::TakeThis(_) => self.stream(request).await?,
            Request::IHave(id) => self.ihave(id).await?,
            Request::Read(part, Selector::Numbers(first, last)) => {
                self.read_by_number(&part, first..=last).await?
            }
            Request::Read(part, Selector::Current) => self.read_by_number(&part, 1..=1).await?,
            Request::Group(group) => self.select(group).await?,
            Request::NewNews(groups, since) => self.new_news(&groups, since).await?,
            Request::Removals => self.removals().await?,
            Request::Reconcile => self.reconcile().await?,
            Request::Manifests => self.manifests().await?,
            Request::Blob(id) => self.blob(&id).await?,
            Request::Compress(is_deflate) => self.compress(is_deflate).await?,
            Request::Peer(key) => self.challenge(key).await,
            Request::PeerProof(proof) => self.log_in_by_key(&proof).await?,
            Request::User(name) => self.name_user(name),
            Request::Pass(password) => self.log_in_by_password(&password).await?,
            Request::Capabilities => self.capabilities().await?,
            Request::ListNodeInfo => self.node_info().await?,
            Request::Date => {
                self.out.line(format!("111 {}", format_time(self.context.home.date().await?, "")))
            }
            Request::ListHeaders => self.out.block("215 any header", b":"),
            Request::Help => self.help(),
            Request::ModeReader => self.out.line("201 no posting here"),
            Request::ModeStream => self.out.line("203 streaming permitted"),
            Request::Quit => return Err(End::Saying("205 bye")),
            Request::Empty => {}
            Request::Malformed => self.out.line("501 wrong arguments"),
            Request::Unknown => self.out.line("500 unknown command"),
        }
        Ok(self.out.flush_if_full().await?)
    }
}
