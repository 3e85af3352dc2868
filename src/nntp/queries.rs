//! What we read from a server, home or peer, in terms of articles rather than replies.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::framing::lines;
use super::{Answers, Command, Link, Listing, Lost, NntpError, Reply, Spooled, format_time};
use crate::memory::Draw;
use crate::protocol::{Article, BlobId, GroupId, MessageId, Timestamp, Wildmat, strip_reader_headers};
use crate::reconcile::wire;
use crate::rules::blame::Step;

/// Our own command and capability, which lists an embedded store's removals. After a first reconciliation, `NEWNEWS`
/// would list every manifest again just to reveal them.
pub const REMOVALS: &str = "XINSTEP-REMOVALS";
/// The most groups in one `XUN-MANIFESTS` (UN-RFC 0041 §2).
const LOOKUP_GROUPS: usize = 256;
/// Without `XUN-MANIFESTS`, this many of a group's latest manifests are read to find the current one.
const CANDIDATES: usize = 4;

type Held<'a> = dyn Fn(&GroupId) -> Option<MessageId> + Sync + 'a;

/// The answer to `BLOB` (UN-RFC 0027 §6.4).
pub enum BlobReply {
    Content(Box<Spooled>),
    /// The server is fetching the blob itself.
    Later,
    Unknown,
}

impl From<Reply> for BlobReply {
    fn from(reply: Reply) -> Self {
        match (reply.code, reply.blob) {
            (_, Some(content)) => Self::Content(content),
            (436, _) => Self::Later,
            _ => Self::Unknown,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlobState {
    Held,
    /// The node's operator has refused the blob.
    Refused,
    /// The node is asking its peers for the blob.
    Collecting,
    /// The node neither has the blob nor asks for it.
    Lacking,
}

impl Link {
    pub async fn reconcile(&self, request: &[u8]) -> Result<Bytes, NntpError> {
        let command = Command::new("XUN-RECONCILE", "")
            .sending(Bytes::copy_from_slice(request))
            .with_block(295, wire::MAX_BYTES / 2);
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

    /// `ARTICLE` for each ID, with None for one that the server does not have.
    ///
    /// If a reply names the wrong article, the rest of the batch counts as unanswered. Once `draw` is overdrawn, the
    /// outcomes end early with no failure.
    pub async fn articles(&self, ids: &[&MessageId], draw: Option<&Arc<Draw>>) -> Answers<Option<Bytes>> {
        let command = |id: &&MessageId| {
            Command::about("ARTICLE", id).with_article(self.largest_article()).drawing_on(draw)
        };
        let mut answers = self.each(&ids.iter().map(command).collect::<Vec<_>>()).await;
        answers.failure.take_if(|failure| matches!(failure, NntpError::NoRoom));
        let names = |reply: &Reply| MessageId::parse(reply.word(1).as_bytes()).filter(|_| reply.code == 220);
        let slipped = answers.outcomes.iter().zip(ids).position(|(outcome, id)| {
            outcome.as_ref().ok().and_then(names).is_some_and(|named| named != **id)
        });
        if let Some(slipped) = slipped {
            self.hang_up().await;
            // The replies may be out of step from anywhere after the last correct article.
            let is_article =
                |outcome: &Result<Reply, Lost>| outcome.as_ref().is_ok_and(|reply| reply.code == 220);
            let sound = answers.outcomes[..slipped].iter().rposition(is_article).map_or(0, |last| last + 1);
            answers.outcomes[sound..].fill_with(|| Err(Lost::OutOfStep));
        }
        let read = |reply: Reply| match reply.code {
            220 => Ok(Some(reply.body)),
            430 => Ok(None),
            _ => Err(reply.unexpected()),
        };
        answers.read(read).with_blame(|found| if found.is_some() { Step::Through } else { Step::Neutral })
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

    /// `BLOB`. The content is unchecked.
    pub async fn blob(&self, id: &BlobId, spill_to: &Path) -> Result<BlobReply, NntpError> {
        Ok(self.one(Command::blob(id, spill_to)).await?.into())
    }

    /// Where each blob stands at a node. `BLOBPOST` with a size of 0 tells most of that without any transfer.
    pub async fn blob_states(&self, ids: &[&BlobId], spill_to: &Path) -> Result<Vec<BlobState>, NntpError> {
        let probe = |id: &&BlobId| Command::new("BLOBPOST", format_args!("{id} 0"));
        let read = |reply: Reply| match (reply.code, reply.word(0)) {
            (245, _) => BlobState::Held,
            (445, "refused") => BlobState::Refused,
            _ => BlobState::Lacking,
        };
        let probed = self.all(&ids.iter().map(probe).collect::<Vec<_>>()).await?;
        let mut states: Vec<_> = probed.into_iter().map(read).collect();
        let (unclear, commands): (Vec<_>, Vec<_>) = (states.iter_mut().zip(ids))
            .filter(|(state, _)| **state == BlobState::Lacking)
            .map(|(state, id)| (state, Command::blob(id, spill_to)))
            .unzip();
        for (state, reply) in unclear.into_iter().zip(self.all(&commands).await?) {
            *state = match reply.into() {
                BlobReply::Content(_) => BlobState::Held,
                BlobReply::Later => BlobState::Collecting,
                BlobReply::Unknown => BlobState::Lacking,
            };
        }
        Ok(states)
    }

    /// The current manifest of each group, unchecked. No group may be named twice.
    pub async fn manifests(&self, groups: &[GroupId]) -> Result<Vec<Option<(MessageId, Bytes)>>, NntpError> {
        self.manifests_unless(groups, &|_| None).await
    }

    /// Like [`Self::manifests`], but the server may omit those whose ID `held` gives.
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
            // A 431 means that the answer was full, so the rest is asked for again.
            let answered = reply.parts.iter().take_while(|part| part.code != 431).count();
            if answered == 0 {
                return Err(reply.parts[0].unexpected());
            }
            found.extend(reply.parts.into_iter().take(answered).map(Reply::into_article));
        }
        Ok(found)
    }

    /// The Message-IDs of each group's articles, in the order in which the server took them.
    pub async fn articles_in(&self, groups: &[GroupId]) -> Result<Vec<Vec<MessageId>>, NntpError> {
        let mut answers = self.each(&ask_for_header(groups, "Message-ID")).await;
        // A group that is too long to be listed counts as empty, so that the other groups are still listed.
        for outcome in &mut answers.outcomes {
            if let Err(Lost::TooLarge(_)) = outcome {
                *outcome = Ok(Reply::default());
            }
        }
        let ids = |block: Bytes| lines(&block).filter_map(|line| numbered(line)?.1.parse().ok()).collect();
        Ok(header_blocks(&answers.complete()?).map(ids).collect())
    }

    /// The key updates that a closed group holds, each with its epoch.
    pub async fn key_updates(&self, group: &GroupId) -> Result<Vec<(u64, MessageId)>, NntpError> {
        let controls = self.headers_in(std::slice::from_ref(group), "Control").await?.concat();
        let epoch = |control: &str| control.strip_prefix("key-update")?.trim_start().parse::<u64>().ok();
        let updates: Vec<_> = lines(&controls)
            .filter_map(numbered)
            .filter_map(|(at, control)| Some((at, epoch(control)?)))
            .collect();
        let commands: Vec<_> = updates
            .iter()
            .flat_map(|(at, _)| [Command::new("GROUP", group), Command::new("STAT", at)])
            .collect();
        let replies = self.all(&commands).await?;
        let ids = replies.iter().skip(1).step_by(2).map(|reply| MessageId::parse(reply.word(1).as_bytes()));
        Ok(updates.iter().zip(ids).filter_map(|(&(_, epoch), id)| Some((epoch, id?))).collect())
    }

    /// For each group, the `HDR` block with one header of all its articles.
    async fn headers_in(&self, groups: &[GroupId], header: &str) -> Result<Vec<Bytes>, NntpError> {
        Ok(header_blocks(&self.all(&ask_for_header(groups, header)).await?).collect())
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
}

/// For each group, the two commands that ask for one header of all its articles.
fn ask_for_header(groups: &[GroupId], header: &str) -> Vec<Command> {
    let all = Command::new("HDR", format_args!("{header} 1-")).with_block(225, 8 << 20);
    groups.iter().flat_map(|group| [Command::new("GROUP", group), all.clone()]).collect()
}

/// Extracts each group's block from the replies to [`ask_for_header`].
fn header_blocks(replies: &[Reply]) -> impl Iterator<Item = Bytes> {
    replies.chunks(2).map(|pair| if pair[0].code == 211 { pair[1].body.clone() } else { Bytes::new() })
}

/// Splits a line of an `HDR` answer.
fn numbered(line: &[u8]) -> Option<(u64, &str)> {
    let line = str::from_utf8(line).ok()?;
    let (number, value) = line.split_once(' ').unwrap_or((line, ""));
    Some((number.parse().ok()?, value.trim()))
}
