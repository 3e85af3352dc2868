//! Offering and sending articles to a server, home or peer, and asking what it has.

use bytes::Bytes;

use super::{Answers, Command, Link, Lost, NntpError, Reply, escaped};
use crate::protocol::{Article, MessageId};
use crate::rules::blame::Step;
use crate::rules::{Outcome, Reason};

/// 437 or 439: the server read the article and turned it down.
const REJECTED: Outcome = Outcome::Declined(Reason::Rejected);
/// 431 or 436, or a final reply that names another article.
const DEFERRED: Outcome = Outcome::Declined(Reason::Deferred);

impl Link {
    /// `CHECK` for each ID, with None where the server wants the article.
    pub async fn check(&self, ids: &[&MessageId]) -> Answers<Option<Outcome>> {
        self.ask_about("CHECK", ids, |reply, is_echoed| match reply.code {
            238 if is_echoed => Ok(None),
            438 if is_echoed => Ok(Some(Outcome::Duplicate)),
            238 | 438 | 431 | 436 => Ok(Some(DEFERRED)),
            _ => Err(failure(reply)),
        })
        .await
    }

    /// Whether the server says that it stores each article. Its history can have lapsed for state that it still
    /// stores, and it then asks for an article that it cannot take.
    pub async fn stat(&self, ids: &[&MessageId]) -> Answers<bool> {
        self.ask_about("STAT", ids, |reply, _| Ok(reply.code == 223)).await
    }

    /// Whether the server stores each article. A question that fails counts as no.
    pub async fn stores(&self, ids: &[&MessageId]) -> Result<Vec<bool>, NntpError> {
        affirmed(self.stat(ids).await, |&is_stored| is_stored)
    }

    /// Whether each article is in the server's history. A question that fails counts as no.
    pub async fn has_seen(&self, ids: &[&MessageId]) -> Result<Vec<bool>, NntpError> {
        affirmed(self.check(ids).await, |&verdict| verdict == Some(Outcome::Duplicate))
    }

    /// Whether the server has seen or stores each article.
    pub async fn knows(&self, ids: &[&MessageId]) -> Result<Vec<bool>, NntpError> {
        let mut known = self.has_seen(ids).await?;
        let unseen: Vec<_> =
            ids.iter().zip(&known).filter(|(_, known)| !**known).map(|(id, _)| *id).collect();
        let stored = self.stores(&unseen).await?;
        known.iter_mut().filter(|known| !**known).zip(stored).for_each(|(known, stored)| *known = stored);
        Ok(known)
    }

    async fn ask_about<T>(
        &self,
        command: &'static str,
        ids: &[&MessageId],
        read: impl Fn(&Reply, bool) -> Result<T, NntpError>,
    ) -> Answers<T> {
        let commands: Vec<_> = ids.iter().map(|id| Command::about(command, id)).collect();
        self.each_about(&commands, ids, read).await
    }

    /// `read` is told whether a reply names its article. A final answer counts only then, in case the replies
    /// have slipped.
    async fn each_about<T>(
        &self,
        commands: &[Command],
        ids: &[&MessageId],
        read: impl Fn(&Reply, bool) -> Result<T, NntpError>,
    ) -> Answers<T> {
        let Answers { outcomes, failure } = self.each(commands).await;
        let outcomes = outcomes.into_iter().zip(ids).map(|(reply, id)| Ok((reply?, *id))).collect();
        Answers { outcomes, failure }
            .read(|(reply, id)| read(&reply, MessageId::parse(reply.word(0).as_bytes()).as_ref() == Some(id)))
    }

    /// Pipelined `TAKETHIS`.
    pub async fn stream(&self, articles: &[&Article]) -> Answers<Outcome> {
        let command =
            |article: &&Article| Command::about("TAKETHIS", article.id()).sending(article.raw().clone());
        let (commands, ids): (Vec<_>, Vec<_>) =
            articles.iter().map(|sent| (command(sent), sent.id())).unzip();
        let answers = self.each_about(&commands, &ids, |reply, is_echoed| match reply.code {
            239 if is_echoed => Ok(Outcome::Accepted),
            439 if is_echoed => Ok(REJECTED),
            239 | 439 | 431 | 436 => Ok(DEFERRED),
            _ => Err(failure(reply)),
        });
        let mut answers = self.explain(&ids, answers.await).await;
        if let Err(error) = self.confirm_rejections(articles, &mut answers).await {
            let rejected = answers.outcomes.iter_mut().filter(|outcome| matches!(outcome, Ok(REJECTED)));
            rejected.for_each(|outcome| *outcome = Err(Lost::Failed(error.clone())));
            answers.failure = Some(error);
        }
        answers.with_blame(step)
    }

    /// innd also says 439 when it cannot store an article. It then wants the article again, and says 436 to `IHAVE`.
    async fn confirm_rejections(
        &self,
        articles: &[&Article],
        answers: &mut Answers<Outcome>,
    ) -> Result<(), NntpError> {
        let is_rejected = |&at: &usize| matches!(answers.outcomes[at], Ok(REJECTED));
        let rejected: Vec<_> = (0..answers.outcomes.len()).filter(is_rejected).collect();
        if rejected.is_empty() || !self.greeting().await?.network.remembers_rejections() {
            return Ok(());
        }
        let ids: Vec<_> = rejected.iter().map(|&at| articles[at].id()).collect();
        let is_wanted = affirmed(self.check(&ids).await, Option::is_none)?;
        let wanted: Vec<_> =
            rejected.into_iter().zip(is_wanted).filter_map(|(at, is)| is.then_some(at)).collect();
        let replies = self.ihave(&wanted.iter().map(|&at| articles[at]).collect::<Vec<_>>()).await;
        for (at, reply) in wanted.into_iter().zip(replies.outcomes) {
            match reply {
                Ok(reply) if reply.code == 235 => answers.outcomes[at] = Ok(Outcome::Accepted),
                Ok(reply) if reply.code == 436 => {
                    answers.outcomes[at] = Err(Lost::Failed(reply.unexpected()))
                }
                _ => {}
            }
        }
        replies.failure.map_or(Ok(()), Err)
    }

    /// Asks about the transfers whose outcome has several meanings. 439 also stands for a duplicate and for a
    /// forgotten login, and a closed connection for a duplicate whose history has lapsed.
    async fn explain(&self, ids: &[&MessageId], mut answers: Answers<Outcome>) -> Answers<Outcome> {
        let is_unclear =
            |&at: &usize| matches!(answers.outcomes[at], Ok(REJECTED) | Err(Lost::Failed(NntpError::Closed)));
        let unclear: Vec<_> = (0..answers.outcomes.len()).filter(is_unclear).collect();
        match self.were_duplicates(&unclear.iter().map(|&at| ids[at]).collect::<Vec<_>>()).await {
            Ok(known) => {
                for (&at, _) in unclear.iter().zip(known).filter(|(_, known)| *known) {
                    answers.outcomes[at] = Ok(Outcome::Duplicate);
                }
            }
            Err(error) => {
                unclear.iter().for_each(|&at| answers.outcomes[at] = Err(Lost::Failed(error.clone())));
                answers.failure = Some(error);
            }
        }
        answers
    }

    async fn were_duplicates(&self, ids: &[&MessageId]) -> Result<Vec<bool>, NntpError> {
        if !ids.is_empty() && self.greeting().await?.network.remembers_rejections() {
            self.stores(ids).await
        } else {
            self.knows(ids).await
        }
    }

    /// `IHAVE`, one article at a time.
    pub async fn transfer(&self, articles: &[&Article]) -> Answers<Outcome> {
        let read = |reply: Reply| match reply.code {
            235 => Ok(Outcome::Accepted),
            435 => Ok(Outcome::Duplicate),
            437 => Ok(REJECTED),
            436 => Ok(DEFERRED),
            _ => Err(failure(&reply)),
        };
        self.ihave(articles).await.read(read).with_blame(step)
    }

    async fn ihave(&self, articles: &[&Article]) -> Answers<Reply> {
        let mut answers = Answers { outcomes: Vec::new(), failure: None };
        for article in articles {
            let body = Command::continuation("IHAVE", article.raw().clone());
            match self.with_go_ahead(Command::about("IHAVE", article.id()), 335, body).await {
                Ok(outcome) => {
                    let has_stalled = matches!(outcome, Err(Lost::Failed(NntpError::Timeout)));
                    answers.failure =
                        (has_stalled && self.has_timed_out_too_often()).then_some(NntpError::Timeout);
                    answers.outcomes.push(outcome);
                }
                Err(error) => answers.failure = Some(error),
            }
            if answers.failure.is_some() {
                break;
            }
        }
        answers
    }

    /// `POST`. A refusal gives the server's word for the reason.
    pub async fn post(&self, article: &[u8]) -> Result<Result<(), String>, NntpError> {
        let body = Command::continuation("POST", Bytes::copy_from_slice(article));
        let reply = self.with_go_ahead(Command::new("POST", ""), 340, body).await??;
        match reply.code {
            240 => Ok(Ok(())),
            441 => Ok(Err(escaped(reply.word(0).trim_end_matches(':')))),
            _ => Err(reply.unexpected()),
        }
    }
}

/// Only an acceptance shows that the server can store articles.
fn step(outcome: &Outcome) -> Step {
    if *outcome == Outcome::Accepted { Step::Through } else { Step::Neutral }
}

/// The error for a reply to an offer that says nothing about the article.
fn failure(reply: &Reply) -> NntpError {
    if reply.code == 480 { NntpError::LoginLost } else { reply.unexpected() }
}

fn affirmed<T>(answers: Answers<T>, is_yes: impl Fn(&T) -> bool) -> Result<Vec<bool>, NntpError> {
    let affirmed = answers.outcomes.iter().map(|outcome| outcome.as_ref().is_ok_and(&is_yes)).collect();
    answers.failure.map_or(Ok(affirmed), Err)
}
