//! What we ask of a server, home or peer, in terms of articles rather than replies.

use std::path::Path;

use bytes::Bytes;

use super::framing::lines;
use super::{Answers, Command, Link, Listing, Lost, NntpError, Reply, format_time, harmless};
use crate::protocol::{Article, BlobId, GroupId, MessageId, Timestamp, Wildmat, strip_reader_headers};
use crate::reconcile::wire;

/// Our own command and its capability. After a first reconciliation with an embedded store, its `NEWNEWS` would
/// list every manifest again only for the sake of the removals among them.
pub const REMOVALS: &str = "XINSTEP-REMOVALS";
/// The most groups in one `XUN-MANIFESTS` (UN-RFC 0041 §2).
const LOOKUP_GROUPS: usize = 256;
/// Of a group's manifests, this many of the latest are read where the server cannot name the current one.
const CANDIDATES: usize = 4;

type Held<'a> = dyn Fn(&GroupId) -> Option<MessageId> + Sync + 'a;

/// How a server took an offer, in the words of news operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// 235 or 239.
    Accepted,
    /// 435 or 438: it has seen the article.
    Refused,
    /// 437 or 439: it read the article and turned it down.
    Rejected,
    /// 431, 436, or a reply that settles nothing.
    Deferred,
}

impl Link {
    /// One `XUN-RECONCILE` round.
    pub async fn reconcile(&self, request: &[u8]) -> Result<Bytes, NntpError> {
        let command =
            Command::new("XUN-RECONCILE", "").sending(request).with_block(295, wire::MAX_OCTETS / 2);
        Ok(self.round(command).await?.expect(295)?.body)
    }

    /// `NEWNEWS`. A long answer waits in a temporary file in `spill_to`.
    pub async fn news(
        &self,
        groups: &Wildmat,
        since: Timestamp,
        spill_to: &Path,
    ) -> Result<Listing, NntpError> {
        let command = Command::new("NEWNEWS", format_args!("{groups} {} GMT", format_time(since, " ")));
        self.list(command, spill_to).await
    }

    /// Every removal that an embedded store holds.
    pub async fn removals(&self, spill_to: &Path) -> Result<Listing, NntpError> {
        self.list(Command::new(REMOVALS, ""), spill_to).await
    }

    async fn list(&self, command: Command, spill_to: &Path) -> Result<Listing, NntpError> {
        let mut reply = self.one(command.with_listing(spill_to.to_owned())).await?;
        match reply.listing.take() {
            Some(listing) => Ok(*listing),
            None if self.greeting().await?.capabilities.has("NEWNEWS") => Err(reply.unexpected()),
            None => Err(NntpError::NoNewNews(reply.shown())),
        }
    }

    /// `ARTICLE` for each ID. From a reply that names another article on, the batch counts as unanswered.
    pub async fn articles(&self, ids: &[&MessageId]) -> Answers<Reply> {
        let commands: Vec<_> =
            ids.iter().map(|id| Command::about("ARTICLE", id).with_article(self.largest_article())).collect();
        let mut answers = self.each(&commands).await;
        let names = |reply: &Reply| MessageId::parse(reply.word(1).as_bytes()).filter(|_| reply.code == 220);
        let slipped = answers.outcomes.iter().zip(ids).position(|(outcome, id)| {
            outcome.as_ref().ok().and_then(names).is_some_and(|named| named != **id)
        });
        if let Some(slipped) = slipped {
            self.hang_up().await;
            // The slip may lie anywhere after the last article that came in its place.
            let is_article =
                |outcome: &Result<Reply, Lost>| outcome.as_ref().is_ok_and(|reply| reply.code == 220);
            let sound = answers.outcomes[..slipped].iter().rposition(is_article).map_or(0, |last| last + 1);
            let error = NntpError::Malformed("another article than the one asked for".into());
            answers.outcomes[sound..].fill_with(|| Err(Lost::Outage(error.clone())));
        }
        answers
    }

    /// One header of each article, or None where the server does not tell. `command` is `HDR` and its name.
    pub async fn headers(
        &self,
        command: &'static str,
        ids: &[&MessageId],
    ) -> Result<Vec<Option<String>>, NntpError> {
        let commands: Vec<_> =
            ids.iter().map(|id| Command::about(command, id).with_block(225, 1 << 17)).collect();
        let Answers { outcomes, failure } = self.each(&commands).await;
        let value = |reply: Reply| Some(numbered(lines(&reply.body).next()?)?.1.to_owned());
        failure.map_or_else(|| Ok(outcomes.into_iter().map(|outcome| value(outcome.ok()?)).collect()), Err)
    }

    /// A blob, if the server has it now. Its ID is checked.
    pub async fn blob(&self, id: &BlobId) -> Result<Option<Bytes>, NntpError> {
        let reply = self.one(Command::blob(id)).await?;
        Ok((reply.code == 226 && BlobId::of(&reply.body) == *id).then_some(reply.body))
    }

    /// The current manifest of each group, unchecked. No group may be named twice.
    pub async fn manifests(&self, groups: &[GroupId]) -> Result<Vec<Option<(MessageId, Bytes)>>, NntpError> {
        self.manifests_unless(groups, &|_| None).await
    }

    /// The same, where the server need not send those whose ID `held` gives.
    pub async fn manifests_unless(
        &self,
        groups: &[GroupId],
        held: &Held<'_>,
    ) -> Result<Vec<Option<(MessageId, Bytes)>>, NntpError> {
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let greeting = self.greeting().await?;
        if !greeting.network.has_manifests() {
            return Ok(vec![None; groups.len()]);
        }
        let Some(most) = greeting.capabilities.value::<usize>("UNSEENET-MANIFESTS") else {
            return self.manifests_by_number(groups).await;
        };
        let batches = groups
            .chunks(most.clamp(1, LOOKUP_GROUPS))
            .map(|batch| self.look_up(batch, held, greeting.logged_in));
        Ok(futures::future::try_join_all(batches).await?.concat())
    }

    async fn look_up(
        &self,
        groups: &[GroupId],
        held: &Held<'_>,
        logged_in: bool,
    ) -> Result<Vec<Option<(MessageId, Bytes)>>, NntpError> {
        let mut found = Vec::with_capacity(groups.len());
        while found.len() < groups.len() {
            if !logged_in {
                self.pace_lookup().await;
            }
            let reply = self.one(Command::manifests(&groups[found.len()..], held)).await?.expect(296)?;
            // From the first 431 on, the answer was full and the rest must be asked for again.
            let answered = reply.parts.iter().take_while(|part| part.code != 431).count();
            if answered == 0 {
                return Err(reply.parts[0].unexpected());
            }
            found.extend(reply.parts.into_iter().take(answered).map(Reply::into_article));
        }
        Ok(found)
    }

    /// The Message-IDs of all articles in these groups.
    pub async fn articles_in(&self, groups: &[GroupId]) -> Result<Vec<MessageId>, NntpError> {
        let blocks = self.headers_in(groups, "Message-ID").await?;
        Ok(blocks
            .iter()
            .flat_map(|block| lines(block))
            .filter_map(|line| numbered(line)?.1.parse().ok())
            .collect())
    }

    /// For each group, the `HDR` block with one header of all its articles.
    async fn headers_in(&self, groups: &[GroupId], header: &str) -> Result<Vec<Bytes>, NntpError> {
        let all = Command::new("HDR", format_args!("{header} 1-")).with_block(225, 8 << 20);
        let commands: Vec<_> =
            groups.iter().flat_map(|group| [Command::new("GROUP", group), all.clone()]).collect();
        let block = |pair: &[Reply]| if pair[0].code == 211 { pair[1].body.clone() } else { Bytes::new() };
        Ok(self.all(&commands).await?.chunks(2).map(block).collect())
    }

    /// For servers without `XUN-MANIFESTS`: finds the manifests among each group's articles.
    async fn manifests_by_number(
        &self,
        groups: &[GroupId],
    ) -> Result<Vec<Option<(MessageId, Bytes)>>, NntpError> {
        let (mut commands, mut owners) = (Vec::new(), Vec::new());
        for (at, controls) in self.headers_in(groups, "Control").await?.iter().enumerate() {
            let controls = lines(controls).filter_map(numbered);
            let numbers: Vec<_> = controls.filter(|&(_, control)| control == "manifest").collect();
            for (number, _) in numbers.iter().rev().take(CANDIDATES) {
                commands.extend([
                    Command::new("GROUP", &groups[at]),
                    Command::new("ARTICLE", number).with_article(self.largest_article()),
                ]);
                owners.push(at);
            }
        }
        let mut best: Vec<Option<Article>> = vec![None; groups.len()];
        for (at, reply) in owners.into_iter().zip(self.all(&commands).await?.into_iter().skip(1).step_by(2)) {
            if let Ok(manifest) = Article::parse(strip_reader_headers(reply.body))
                && *manifest.group() == groups[at]
                && best[at].as_ref().is_none_or(|best| manifest.supersedes(best))
            {
                best[at] = Some(manifest);
            }
        }
        Ok(best
            .into_iter()
            .map(|manifest| manifest.map(|manifest| (manifest.id().clone(), manifest.raw().clone())))
            .collect())
    }

    /// `CHECK` for each ID: None where the server wants the article, or where only sending it can tell.
    pub async fn check(&self, ids: &[&MessageId]) -> Result<Vec<Option<Transfer>>, NntpError> {
        let replies = self.ask_about("CHECK", ids).await?;
        replies
            .iter()
            .zip(ids)
            .map(|(reply, id)| reply.as_ref().map_or(Ok(None), |reply| verdict(reply, id)))
            .collect()
    }

    /// Whether the server says that it stores each article. Its history can have lapsed for state that it still
    /// stores, and it then asks for an article that it cannot take.
    pub async fn stores(&self, ids: &[&MessageId]) -> Result<Vec<bool>, NntpError> {
        let replies = self.ask_about("STAT", ids).await?;
        Ok(replies.into_iter().map(|reply| reply.is_some_and(|reply| reply.code == 223)).collect())
    }

    /// The reply for each ID. One whose question ends the connection gets none, and holds up no other.
    async fn ask_about(
        &self,
        command: &'static str,
        ids: &[&MessageId],
    ) -> Result<Vec<Option<Reply>>, NntpError> {
        let commands: Vec<_> = ids.iter().map(|id| Command::about(command, id)).collect();
        let Answers { outcomes, failure } = self.each(&commands).await;
        failure.map_or_else(|| Ok(outcomes.into_iter().map(Result::ok).collect()), Err)
    }

    /// Whether each article is in the server's history.
    pub async fn has_seen(&self, ids: &[&MessageId]) -> Result<Vec<bool>, NntpError> {
        Ok(self.check(ids).await?.iter().map(|verdict| *verdict == Some(Transfer::Refused)).collect())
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

    /// Pipelined `TAKETHIS`.
    pub async fn stream(&self, articles: &[&Article]) -> Answers<Transfer> {
        let command = |article: &&Article| Command::about("TAKETHIS", article.id()).sending(article.raw());
        let Answers { outcomes: replies, mut failure } =
            self.each(&articles.iter().map(command).collect::<Vec<_>>()).await;
        let mut outcomes = Vec::with_capacity(replies.len());
        for (reply, article) in replies.into_iter().zip(articles) {
            if reply.as_ref().is_ok_and(|reply| reply.code == 480) {
                failure = Some(NntpError::LoginLost);
                break;
            }
            outcomes.push(reply.map(|reply| match reply.code {
                239 if echoes(&reply, article.id()) => Transfer::Accepted,
                439 if echoes(&reply, article.id()) => Transfer::Rejected,
                _ => Transfer::Deferred,
            }));
        }
        self.explain(articles, Answers { outcomes, failure }).await
    }

    /// Asks about the transfers whose outcome has several meanings. 439 also stands for a duplicate and for a
    /// forgotten login, and a closed connection for a duplicate whose history has lapsed.
    async fn explain(&self, articles: &[&Article], mut answers: Answers<Transfer>) -> Answers<Transfer> {
        let is_unclear = |&at: &usize| {
            matches!(answers.outcomes[at], Ok(Transfer::Rejected) | Err(Lost::Breaks(_) | Lost::Outage(_)))
        };
        let unclear: Vec<_> = (0..answers.outcomes.len()).filter(is_unclear).collect();
        match self.were_duplicates(&unclear.iter().map(|&at| articles[at].id()).collect::<Vec<_>>()).await {
            Ok(known) => {
                for (&at, _) in unclear.iter().zip(known).filter(|(_, known)| *known) {
                    answers.outcomes[at] = Ok(Transfer::Refused);
                }
            }
            Err(error) => {
                answers.outcomes.truncate(unclear[0]);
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

    /// `IHAVE`, one article at a time. The link must carry nothing else meanwhile.
    pub async fn transfer(&self, articles: &[&Article]) -> Answers<Transfer> {
        let mut outcomes = Vec::new();
        for article in articles {
            match self.ihave(article).await {
                Ok(outcome) => outcomes.push(outcome),
                Err(error) => return Answers { outcomes, failure: Some(error) },
            }
        }
        Answers { outcomes, failure: None }
    }

    /// `POST`. A refusal gives the server's word for the reason. The link must carry nothing else meanwhile.
    pub async fn post(&self, article: &[u8]) -> Result<Result<(), String>, NntpError> {
        let reply = self
            .with_go_ahead(Command::new("POST", ""), 340, Command::continuation("POST", article))
            .await??;
        match reply.code {
            240 => Ok(Ok(())),
            441 => Ok(Err(harmless(reply.word(0).trim_end_matches(':')))),
            _ => Err(reply.unexpected()),
        }
    }

    async fn ihave(&self, article: &Article) -> Result<Result<Transfer, Lost>, NntpError> {
        let body = Command::continuation("IHAVE", article.raw());
        let reply = self.with_go_ahead(Command::about("IHAVE", article.id()), 335, body).await?;
        match reply.map(|reply| reply.code) {
            Ok(235) => Ok(Ok(Transfer::Accepted)),
            Ok(435) => Ok(Ok(Transfer::Refused)),
            Ok(437) => Ok(Ok(Transfer::Rejected)),
            Ok(480) => Err(NntpError::LoginLost),
            other => Ok(other.map(|_| Transfer::Deferred)),
        }
    }
}

fn verdict(reply: &Reply, id: &MessageId) -> Result<Option<Transfer>, NntpError> {
    match reply.code {
        238 if echoes(reply, id) => Ok(None),
        438 if echoes(reply, id) => Ok(Some(Transfer::Refused)),
        480 => Err(NntpError::LoginLost),
        _ => Ok(Some(Transfer::Deferred)),
    }
}

/// A final answer counts only for the article that it names, in case the replies have slipped.
fn echoes(reply: &Reply, id: &MessageId) -> bool {
    MessageId::parse(reply.word(0).as_bytes()).as_ref() == Some(id)
}

/// Splits a line of an `HDR` answer.
fn numbered(line: &[u8]) -> Option<(u64, &str)> {
    let line = str::from_utf8(line).ok()?;
    let (number, value) = line.split_once(' ').unwrap_or((line, ""));
    Some((number.parse().ok()?, value.trim()))
}
