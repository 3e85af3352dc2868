//! Taking articles: `CHECK`, `TAKETHIS` and `IHAVE`.
//!
//! A sender drops an article on any reply but "later". So that is the reply to every trouble of our own, and
//! every other one is given only once its outcome is on disk.

use bytes::Bytes;

use super::request::Request;
use super::session::{Caller, End, Pieces, Session};
use crate::actors::Failure;
use crate::nntp::framing::Framing;
use crate::protocol::MessageId;
use crate::rules::{Outcome, Reason};

const NOT_A_PEER: &str = "480 log in as a peer first";
const LATER: Outcome = Outcome::Declined(Reason::Deferred);

/// One streaming command with its article.
enum Offer {
    Check(MessageId),
    /// None stands for an article that is too large.
    TakeThis(MessageId, Option<Bytes>),
    /// The article came before home had shown its kind, on which the limit and the framing depend.
    TooEarly(MessageId),
    Malformed,
}

impl Offer {
    async fn read(session: &mut Session, request: Request) -> Result<Self, End> {
        Ok(match request {
            Request::Check(id) => Self::Check(id),
            Request::TakeThis(id) if session.frame_as_home_does().await.is_err() => {
                // The article is only skipped. CRLF framing cannot take part of it for the next command.
                session.reader.set_framing(Framing::Crlf);
                session.article().await?;
                id.map_or(Self::Malformed, Self::TooEarly)
            }
            Request::TakeThis(id) => id
                .zip(Some(session.article().await?))
                .map_or(Self::Malformed, |(id, raw)| Self::TakeThis(id, raw)),
            _ => Self::Malformed,
        })
    }
}

impl Session {
    /// The article of an offer, or None if it is too large. A stranger's is dropped.
    async fn article(&mut self) -> Result<Option<Bytes>, End> {
        if self.caller.is_stranger() {
            let mut pieces = Pieces::within(self.article_limit());
            while pieces.next(&mut self.reader).await?.is_some() {}
            return Ok(None);
        }
        // A sender that is cut off would offer the same article for ever.
        Ok(self.reader.block_within(self.article_limit()).await?)
    }

    /// Answers `first`, and the streaming commands that have arrived behind it, as far as the memory lasts.
    pub(super) async fn stream(&mut self, first: Request) -> Result<(), End> {
        let (mut offers, mut draw, mut next) = (Vec::new(), None, Some(first));
        while let Some(request) = next.take() {
            if draw.is_none() && matches!(request, Request::TakeThis(_)) && !self.caller.is_stranger() {
                draw = Some(self.draw_for_articles().await);
            }
            let offer = Offer::read(self, request).await?;
            if let (Offer::TakeThis(_, Some(raw)), Some(draw)) = (&offer, &draw) {
                draw.spend(raw.len());
            }
            offers.push(offer);
            if draw.as_ref().is_none_or(|draw| draw.has_room()) {
                let is_offer = |next: &Request| matches!(next, Request::Check(_) | Request::TakeThis(_));
                next = self.next_in_batch(offers.len(), is_offer).await?;
            }
        }
        self.count(offers.len() - 1).await;
        self.answer_offers(offers).await
    }

    async fn answer_offers(&mut self, offers: Vec<Offer>) -> Result<(), End> {
        if self.caller.is_stranger() {
            offers.iter().for_each(|_| self.out.line(NOT_A_PEER));
            return Ok(());
        }
        let (mut ids, mut copies) = (Vec::new(), Vec::new());
        for offer in &offers {
            match offer {
                Offer::Check(id) => ids.push(id.clone()),
                Offer::TakeThis(id, raw) => copies.push((id.clone(), raw.clone())),
                Offer::TooEarly(_) | Offer::Malformed => {}
            }
        }
        let mut taken = self.take(copies).await.unwrap_or_default().into_iter();
        let mut considered = self.consider(ids).await.unwrap_or_default().into_iter();
        for offer in offers {
            match offer {
                Offer::Check(id) => {
                    let outcome = considered.next().unwrap_or(Some(LATER));
                    let code = outcome.map_or(238, |outcome| code(outcome, [438, 431, 438]));
                    self.out.line(format_args!("{code} {id}"));
                }
                Offer::TakeThis(id, _) => match code(taken.next().unwrap_or(LATER), [239, 431, 439]) {
                    431 if !self.context.network().defers_transfers() => {
                        return Err(End::Saying("400 cannot take articles now; try again later"));
                    }
                    code => self.out.line(format_args!("{code} {id}")),
                },
                Offer::TooEarly(id) => self.out.line(format_args!("431 {id}")),
                Offer::Malformed => self.out.line("501 no Message-ID"),
            }
        }
        Ok(())
    }

    pub(super) async fn ihave(&mut self, id: MessageId) -> Result<(), End> {
        if self.caller.is_stranger() {
            self.out.line(NOT_A_PEER);
            return Ok(());
        }
        let considered = self.consider(vec![id.clone()]).await.unwrap_or_default().pop();
        let code = match considered.unwrap_or(Some(LATER)) {
            Some(outcome) => code(outcome, [435, 436, 435]),
            None => {
                self.frame_as_home_does().await?;
                let _draw = self.draw_for_articles().await;
                self.out.line("335 send it");
                self.out.flush().await?;
                let copy = (id.clone(), self.article().await?);
                code(self.take(vec![copy]).await.unwrap_or_default().pop().unwrap_or(LATER), [235, 436, 437])
            }
        };
        self.out.line(format_args!("{code} {id}"));
        Ok(())
    }

    /// What to say to each offer. None asks for the article.
    async fn consider(&mut self, ids: Vec<MessageId>) -> Result<Vec<Option<Outcome>>, Failure> {
        match &self.caller {
            _ if ids.is_empty() => Ok(Vec::new()),
            Caller::Peer(peer) => self.pushes.consider(peer, ids).await,
            _ => {
                let heard = self.listener.feed.has_heard_of(ids).await?;
                Ok(heard.into_iter().map(|heard| heard.then_some(Outcome::Duplicate)).collect())
            }
        }
    }

    async fn take(&mut self, copies: Vec<(MessageId, Option<Bytes>)>) -> Result<Vec<Outcome>, Failure> {
        let all_accepted = vec![Outcome::Accepted; copies.len()];
        match &self.caller {
            _ if copies.is_empty() => Ok(Vec::new()),
            Caller::Peer(peer) => self.pushes.receive(peer, copies).await,
            _ => self.listener.feed.receive(copies).await.map(|()| all_accepted),
        }
    }
}

fn code(outcome: Outcome, [accepted, later, declined]: [u16; 3]) -> u16 {
    match outcome {
        Outcome::Accepted => accepted,
        Outcome::Declined(reason) if reason.is_undecided() => later,
        _ => declined,
    }
}
