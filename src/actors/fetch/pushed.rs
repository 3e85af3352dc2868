//! Articles that a peer pushes to the listener.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::actor::{Delivery, Source};
use super::intake::{Claim, Intake};
use crate::actors::claims::Holder;
use crate::actors::failure::Failure;
use crate::actors::health::Observation;
use crate::actors::peer::{Batch, Peer, Try};
use crate::home::HomeError;
use crate::protocol::{MessageId, Refusal};
use crate::rules::inbound::{Route, refusal_of_offer};
use crate::rules::{Outcome, Reason};
use crate::store::Direction;

/// How long an offer waits for another transfer of the same article before it is taken up anyway.
const OTHER_TRANSFER: Duration = Duration::from_secs(2);
/// A connection's claims are dropped once it has been asked for this many articles that it has not sent.
const MOST_UNSENT: usize = 8192;

/// One connection's way into home. It claims the articles that its peer has been asked for.
pub(crate) struct PushIntake {
    intake: Arc<Intake>,
    holder: Holder<Claim>,
}

impl PushIntake {
    pub fn new(intake: &Arc<Intake>) -> Self {
        Self { intake: intake.clone(), holder: intake.claims.holder() }
    }

    /// What to say to each of a peer's offers. None asks for the article.
    pub async fn consider(
        &mut self,
        peer: &Arc<Peer>,
        ids: Vec<MessageId>,
    ) -> Result<Vec<Option<Outcome>>, Failure> {
        let Self { intake, holder } = self;
        if holder.len() > MOST_UNSENT {
            holder.retain(|_| false);
        }
        let claims: Vec<_> = ids.iter().cloned().map(Claim::Article).collect();
        let not_ours: Vec<_> = claims.iter().filter(|claim| !holder.holds(claim)).cloned().collect();
        let _ = tokio::time::timeout(OTHER_TRANSFER, intake.claims.free(&not_ours)).await;
        for claim in not_ours {
            holder.claim([claim]);
        }
        let answers = answer_offers(peer, ids).await;
        let is_wanted = |at: usize| answers.as_ref().is_ok_and(|answers| answers[at].is_none());
        holder.release(claims.iter().enumerate().filter(|&(at, _)| !is_wanted(at)).map(|(_, claim)| claim));
        answers
    }

    /// Checks and hands in what a peer has sent. On return, what is accepted is safe and queued for the others.
    ///
    /// None stands for an article that was too large to be read.
    pub async fn receive(
        &mut self,
        peer: &Arc<Peer>,
        copies: Vec<(MessageId, Option<Bytes>)>,
    ) -> Result<Vec<Outcome>, Failure> {
        let claims: Vec<_> = copies.iter().map(|(id, _)| Claim::Article(id.clone())).collect();
        let outcomes = take(&self.intake, peer, copies).await;
        self.holder.release(&claims);
        outcomes
    }
}

async fn answer_offers(peer: &Arc<Peer>, ids: Vec<MessageId>) -> Result<Vec<Option<Outcome>>, Failure> {
    let known = peer.context.home.knows(&ids.iter().collect::<Vec<_>>()).await?;
    if known.contains(&true) {
        // The peer will forget an article that we say we have.
        peer.context.home.flush().await?;
    }
    let answer_all = move |peer: &Peer| {
        let answer = |(id, is_known)| match is_known {
            true => Ok(Some(Outcome::Duplicate)),
            false if peer.inbound.is_empty() => Ok(None),
            false => Ok(peer.inbound.get(id)?.as_ref().and_then(refusal_of_offer).map(Outcome::Declined)),
        };
        ids.iter().zip(known).map(answer).collect()
    };
    Ok(peer.on_disk(answer_all).await?)
}

async fn take(
    intake: &Arc<Intake>,
    peer: &Arc<Peer>,
    copies: Vec<(MessageId, Option<Bytes>)>,
) -> Result<Vec<Outcome>, Failure> {
    let Intake { context, health, .. } = &**intake;
    let read =
        copies.iter().filter_map(|(id, raw)| Some((id.clone(), Route::Direct, raw.clone()?))).collect();
    let checked = intake.check(peer, &context.home.terms().await?, read).await;
    let articles = checked.iter().flatten().cloned().collect();
    let delivery = Delivery { peer: Some(peer.clone()), articles, source: Source::Pushed, may_wait: true };
    let delivered = intake.deliver(delivery).await?;
    let (mut checked, mut judged) = (checked.into_iter(), delivered.articles.into_iter());
    let outcome = |(_, raw): &(_, Option<Bytes>)| {
        let checked = raw.as_ref().and_then(|_| checked.next()).unwrap_or(Err(Refusal::Size.into()));
        match checked.map(|_| judged.next().map(|judged| judged.outcome)) {
            // A deferred article is due at once, so that the pass actor fetches it together with what it needs.
            Ok(Some(Outcome::Declined(Reason::Deferred)) | None) => Outcome::Declined(Reason::Queued),
            Ok(Some(outcome)) => outcome,
            Err(reason) => Outcome::Declined(reason),
        }
    };
    let outcomes: Vec<_> = copies.iter().map(outcome).collect();

    context.home.flush().await?;
    let tries =
        copies.into_iter().zip(&outcomes).map(|((id, _), &outcome)| Try { id, difference: None, outcome });
    let (tries, last_stored) = (tries.collect(), health.condition().last_stored);
    let failures =
        peer.on_disk(move |peer| peer.record_tries(Direction::In, tries, Batch::Whole, last_stored)).await?;
    if let Some(error) = delivered.error.filter(|_| failures.home > 0) {
        health.note(Observation::Failed(HomeError::Storing(error))).await;
    }
    context.make_durable().await?;
    peer.pass_bell.ring();
    Ok(outcomes)
}
