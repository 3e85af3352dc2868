//! Articles that a peer pushes to the listener.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::{Claim, Delivery, Source, Verdict};
use crate::actors::claims::Holder;
use crate::actors::{Failure, Peer, Shared};
use crate::home::Outcome;
use crate::protocol::MessageId;
use crate::store::{Direction, Entry, Reason};

/// Past this many entries, refused pushes are no longer remembered, so that a peer cannot fill the disk.
const REMEMBERED: u64 = 2_000_000;

/// How long an offer waits for another transfer of the same article before it is taken up anyway.
const OTHER_TRANSFER: Duration = Duration::from_secs(2);
/// Articles that one connection may have been asked for and not sent, before that is forgotten.
const PROMISED: usize = 8192;

/// The articles that a pushing peer has been asked for, which nobody else is asked for meanwhile.
pub struct Promised(Holder<Claim>);

impl Shared {
    /// For a new connection.
    pub fn nothing_promised(&self) -> Promised {
        Promised(self.intake.claims.holder())
    }

    /// What to say to each of a peer's offers. None asks for the article.
    pub async fn consider(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        Promised(promised): &mut Promised,
        ids: Vec<MessageId>,
    ) -> Result<Vec<Option<Outcome>>, Failure> {
        if promised.len() > PROMISED {
            promised.retain(|_| false);
        }
        let claims: Vec<_> = ids.iter().cloned().map(Claim::Article).collect();
        let not_ours: Vec<_> = claims.iter().filter(|claim| !promised.holds(claim)).cloned().collect();
        let _ = tokio::time::timeout(OTHER_TRANSFER, self.intake.claims.free(&not_ours)).await;
        for claim in not_ours {
            promised.claim([claim].into_iter());
        }
        let verdicts = self.verdicts(peer, ids).await;
        let wanted = |at: usize| verdicts.as_ref().is_ok_and(|verdicts| verdicts[at].is_none());
        promised.release(claims.iter().enumerate().filter(|&(at, _)| !wanted(at)).map(|(_, claim)| claim));
        verdicts
    }

    async fn verdicts(
        self: &Arc<Self>,
        peer: &Peer,
        ids: Vec<MessageId>,
    ) -> Result<Vec<Option<Outcome>>, Failure> {
        let known = self.home.knows(&ids.iter().collect::<Vec<_>>()).await?;
        if known.contains(&true) {
            // The peer will forget an article that we say we have.
            self.home.flush().await?;
        }
        let ledger = peer.inbound.clone();
        let consider = move |(id, known): (&MessageId, bool)| {
            let settled = if known || ledger.is_empty() {
                None
            } else {
                ledger.get(id)?.filter(|entry| entry.due.is_none())
            };
            Ok(if known {
                Some(Outcome::Duplicate)
            } else {
                settled.map(|entry| Outcome::Declined(entry.reason))
            })
        };
        Ok(self.on_disk(move |_| ids.iter().zip(known).map(consider).collect()).await?)
    }

    /// Checks and hands in what a peer has sent. On return, what is accepted is safe and queued for the others.
    pub async fn receive(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        Promised(promised): &mut Promised,
        copies: Vec<(MessageId, Bytes)>,
    ) -> Result<Vec<Outcome>, Failure> {
        let claims: Vec<_> = copies.iter().map(|(id, _)| Claim::Article(id.clone())).collect();
        let outcomes = self.take_pushed(peer, copies).await;
        promised.release(&claims);
        outcomes
    }

    async fn take_pushed(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        copies: Vec<(MessageId, Bytes)>,
    ) -> Result<Vec<Outcome>, Failure> {
        let terms = self.home.terms().await?;
        let ids: Vec<_> = copies.iter().map(|(id, _)| id.clone()).collect();
        let checked = self.check(peer, &terms, copies, Default::default()).await;
        let articles = checked.iter().flatten().cloned().collect();
        let delivery =
            Delivery { peer: Some(peer.clone()), articles, source: Source::Pushed, may_wait: true };
        let mut verdicts = self.intake.deliver(delivery).await?.into_iter();
        let outcome = |checked: Result<_, _>| match checked.map(|_| verdicts.next()) {
            Ok(Some((_, Verdict::Final(outcome)))) => outcome,
            Ok(_) => Outcome::Declined(Reason::Queued),
            Err(refusal) => Outcome::from(refusal),
        };
        let outcomes: Vec<_> = checked.into_iter().map(outcome).collect();
        outcomes.iter().for_each(|&outcome| peer.metrics.count(Direction::In, outcome.into()));

        self.home.flush().await?;
        let (ledger, now) = (peer.inbound.clone(), self.clock.now());
        let changes: Vec<_> = ids.into_iter().zip(outcomes.iter().copied()).collect();
        let has_room = ledger.totals().counts.values().sum::<u64>() < REMEMBERED;
        // One that lacks a manifest is due at once: the peer actor fetches it again together with that.
        let record = move |entry: Option<Entry>, id, outcome| match outcome {
            Outcome::Accepted | Outcome::Duplicate => None,
            Outcome::Declined(reason) if reason.is_backlog() => {
                entry.or_else(|| has_room.then(|| Entry::queued(id, now, now)))
            }
            Outcome::Declined(reason) => entry
                .or_else(|| has_room.then(|| Entry::queued(id, now, now)))
                .map(|entry| entry.failed(reason, now)),
        };
        self.on_disk(move |_| ledger.update(changes, record)).await?;
        self.make_durable().await?;
        peer.pass_bell.ring();
        Ok(outcomes)
    }
}
