//! Articles that a peer pushes to the listener.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::{Claim, Delivery, Source, Verdict};
use crate::actors::claims::Holder;
use crate::actors::peer::{Batch, Try};
use crate::actors::{Failure, Peer, Shared};
use crate::home::{HomeError, Outcome};
use crate::protocol::{MessageId, Refusal};
use crate::rules::{Entry, Reason};
use crate::store::Direction;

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
                // What we do not ask for may still be welcome.
                ledger.get(id)?.filter(|entry| entry.due().is_none() && entry.reason() != Reason::NotPulled)
            };
            Ok(if known {
                Some(Outcome::Duplicate)
            } else {
                settled.as_ref().map(Entry::reason).map(Outcome::Declined)
            })
        };
        Ok(self.on_disk(move |_| ids.iter().zip(known).map(consider).collect()).await?)
    }

    /// Checks and hands in what a peer has sent. On return, what is accepted is safe and queued for the others.
    ///
    /// None stands for an article that was too large to be read.
    pub async fn receive(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        Promised(promised): &mut Promised,
        copies: Vec<(MessageId, Option<Bytes>)>,
    ) -> Result<Vec<Outcome>, Failure> {
        let claims: Vec<_> = copies.iter().map(|(id, _)| Claim::Article(id.clone())).collect();
        let outcomes = self.take_pushed(peer, copies).await;
        promised.release(&claims);
        outcomes
    }

    async fn take_pushed(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        copies: Vec<(MessageId, Option<Bytes>)>,
    ) -> Result<Vec<Outcome>, Failure> {
        let terms = self.home.terms().await?;
        let read = copies.iter().filter_map(|(id, raw)| Some((id.clone(), raw.clone()?))).collect();
        let checked = self.check(peer, &terms, read, Default::default()).await;
        let articles = checked.iter().flatten().cloned().collect();
        let delivery =
            Delivery { peer: Some(peer.clone()), articles, source: Source::Pushed, may_wait: true };
        let delivered = self.intake.deliver(delivery).await?;
        let (mut checked, mut verdicts) = (checked.into_iter(), delivered.verdicts.into_iter());
        let outcome = |(_, raw): &(_, Option<Bytes>)| {
            let checked = raw.as_ref().and_then(|_| checked.next()).unwrap_or(Err(Refusal::Size));
            match checked.map(|_| verdicts.next()) {
                // One that lacks something is due at once: the peer actor fetches it again together with that.
                Ok(
                    Some((_, Verdict::Final(Outcome::Declined(Reason::Deferred)) | Verdict::Needs(_))) | None,
                ) => Outcome::Declined(Reason::Queued),
                Ok(Some((_, Verdict::Final(outcome)))) => outcome,
                Err(refusal) => Outcome::from(refusal),
            }
        };
        let outcomes: Vec<_> = copies.iter().map(outcome).collect();

        self.home.flush().await?;
        let tried = |((id, _), &outcome): (_, &Outcome)| Try { id, difference: None, fate: outcome.into() };
        let (tries, sender) = (copies.into_iter().zip(&outcomes).map(tried).collect(), peer.clone());
        let failures = self
            .on_disk(move |shared| sender.record_tries(shared, Direction::In, tries, Batch::Pushed))
            .await?;
        if let Some(error) = delivered.error.filter(|_| failures.home > 0) {
            self.home_failed(&HomeError::Storing(error));
        }
        self.make_durable().await?;
        peer.pass_bell.ring();
        Ok(outcomes)
    }
}
