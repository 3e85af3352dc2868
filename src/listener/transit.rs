//! Taking articles: `CHECK`, `TAKETHIS` and `IHAVE`.
//!
//! A sender drops an article on any reply but "later". So that is the reply to every trouble of our own, and
//! every other one is given only once its outcome is on disk.

use bytes::Bytes;

use super::login::Caller;
use super::request::Request;
use super::session::{End, Session};
use crate::actors::Failure;
use crate::home::Outcome;
use crate::protocol::{MAX_ARTICLE, MessageId};
use crate::store::Reason;

const NOT_A_PEER: &str = "480 log in as a peer first";
const LATER: Outcome = Outcome::Declined(Reason::Deferred);

/// One streaming command with its article.
pub(super) enum Offer {
    Check(MessageId),
    TakeThis(MessageId, Bytes),
    Malformed,
}

impl Offer {
    pub async fn read(session: &mut Session, request: Request) -> Result<Self, End> {
        Ok(match request {
            Request::Check(id) => Self::Check(id),
            Request::TakeThis(id) => id
                .zip(Some(session.article().await?))
                .map_or(Self::Malformed, |(id, raw)| Self::TakeThis(id, raw)),
            _ => Self::Malformed,
        })
    }
}

impl Session {
    /// The article that follows. One past the limit is replaced by a block just past it.
    pub(super) async fn article_block(&mut self) -> Result<Bytes, End> {
        static OVERSIZED: [u8; MAX_ARTICLE + 1] = [b'x'; _];
        Ok(self.block(self.shared.largest_article() + 1024).await?.unwrap_or(Bytes::from_static(&OVERSIZED)))
    }

    /// The article of an offer. A stranger's is dropped.
    async fn article(&mut self) -> Result<Bytes, End> {
        let article = self.article_block().await?;
        Ok(if self.caller.is_stranger() { Bytes::new() } else { article })
    }

    pub(super) async fn stream(&mut self, offers: Vec<Offer>) -> Result<(), End> {
        if self.caller.is_stranger() {
            offers.iter().for_each(|_| self.out.line(NOT_A_PEER));
            return Ok(());
        }
        let (mut ids, mut copies) = (Vec::new(), Vec::new());
        for offer in &offers {
            match offer {
                Offer::Check(id) => ids.push(id.clone()),
                Offer::TakeThis(id, raw) => copies.push((id.clone(), raw.clone())),
                Offer::Malformed => {}
            }
        }
        let mut taken = self.take(copies).await.unwrap_or_default().into_iter();
        let mut considered = self.consider(ids).await.unwrap_or_default().into_iter();
        for offer in offers {
            match offer {
                Offer::Check(id) => {
                    let code = considered
                        .next()
                        .unwrap_or(Some(LATER))
                        .map_or(238, |outcome| code(outcome, [438, 431, 438]));
                    self.out.line(format_args!("{code} {id}"));
                }
                Offer::TakeThis(id, _) => match code(taken.next().unwrap_or(LATER), [239, 431, 439]) {
                    431 if !self.shared.network().defers_transfers() => {
                        return Err(End::Saying("400 cannot take articles now; try again later"));
                    }
                    code => self.out.line(format_args!("{code} {id}")),
                },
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
        let code =
            match self.consider(vec![id.clone()]).await.unwrap_or_default().pop().unwrap_or(Some(LATER)) {
                Some(outcome) => code(outcome, [435, 436, 435]),
                None => {
                    self.out.line("335 send it");
                    self.out.flush().await?;
                    let raw = self.article().await?;
                    code(
                        self.take(vec![(id.clone(), raw)]).await.unwrap_or_default().pop().unwrap_or(LATER),
                        [235, 436, 437],
                    )
                }
            };
        self.out.line(format_args!("{code} {id}"));
        Ok(())
    }

    /// None asks for the article.
    async fn consider(&mut self, ids: Vec<MessageId>) -> Result<Vec<Option<Outcome>>, Failure> {
        match &self.caller {
            _ if ids.is_empty() => Ok(Vec::new()),
            Caller::Peer(peer) => self.shared.consider(peer, &mut self.promised, ids).await,
            _ => Ok(self
                .shared
                .has_heard_of(ids)
                .await?
                .into_iter()
                .map(|heard| heard.then_some(Outcome::Duplicate))
                .collect()),
        }
    }

    async fn take(&mut self, copies: Vec<(MessageId, Bytes)>) -> Result<Vec<Outcome>, Failure> {
        let all_accepted = vec![Outcome::Accepted; copies.len()];
        match &self.caller {
            _ if copies.is_empty() => Ok(Vec::new()),
            Caller::Peer(peer) => self.shared.receive(peer, &mut self.promised, copies).await,
            _ => self
                .shared
                .receive_from_home(copies.into_iter().map(|(_, raw)| raw).collect())
                .await
                .map(|()| all_accepted),
        }
    }
}

fn code(outcome: Outcome, [accepted, later, declined]: [u16; 3]) -> u16 {
    match outcome {
        Outcome::Accepted => accepted,
        Outcome::Declined(reason) if reason.is_backlog() => later,
        Outcome::Duplicate | Outcome::Declined(_) => declined,
    }
}
