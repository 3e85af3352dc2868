//! Reading articles: `GROUP`, `ARTICLE`, `HEAD`, `BODY`, `STAT`, `HDR`, `NEWNEWS` and `BLOB`.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};

use super::admission::{NEWNEWS_COST, blob_cost};
use super::output::Output;
use super::relayed::{Form, Relayed};
use super::request::Part;
use super::session::{Caller, End, Session};
use crate::actors::{BlobAnswer, Peer, sharing};
use crate::home::{GroupState, HomeError, Ids, Unread};
use crate::protocol::{Article, BlobId, GroupId, MessageId, Network, Timestamp, Wildmat};
use crate::runtime::blocking;

impl Session {
    pub(super) async fn read_by_id(&mut self, reads: Vec<(Part, MessageId)>) -> Result<(), End> {
        self.frame_as_home_does().await?;
        let mut rest = &reads[..];
        while !rest.is_empty() {
            let (draw, ids) = (self.draw_for_articles().await, Vec::from_iter(rest.iter().map(|(_, id)| id)));
            let articles = self.context.home.articles(&ids, Some(&draw)).await?;
            let reads;
            (reads, rest) = rest.split_at(articles.len());
            self.answer_reads(reads, articles).await?;
        }
        Ok(())
    }

    async fn answer_reads(
        &mut self,
        reads: &[(Part, MessageId)],
        articles: Vec<Result<Bytes, Unread>>,
    ) -> Result<(), End> {
        let mut ids: Vec<_> = reads.iter().map(|(_, id)| id.clone()).collect();
        if let Caller::Peer(peer) = &self.caller {
            let copies = ids.iter().zip(&articles).filter_map(|(id, raw)| Some((id, raw.as_ref().ok()?)));
            let unsubscribed = unsubscribed(peer, copies).await?;
            ids.retain(|id| !unsubscribed.contains(id));
        }
        let readable: HashSet<_> = self.readable(ids).await?.into_iter().collect();
        for ((part, id), raw) in reads.iter().zip(articles) {
            match raw {
                Ok(raw) if readable.contains(id) => write_part(&mut self.out, part, 0, id, raw),
                Err(unread) if unread.error.is_some() && readable.contains(id) => {
                    self.out.line("403 cannot read it now")
                }
                _ => self.out.line("430 no such article"),
            }
            self.out.flush_if_full().await?;
        }
        Ok(())
    }

    /// Those of home's articles that the caller may know of.
    async fn readable(&mut self, ids: Vec<MessageId>) -> Result<Vec<MessageId>, End> {
        if matches!(self.caller, Caller::Home) {
            Ok(ids)
        } else {
            Ok(sharing::released(&self.context, ids).await?)
        }
    }

    pub(super) async fn select(&mut self, group: Option<GroupId>) -> Result<(), End> {
        self.look_up(group.clone()).await;
        let state = match &group {
            Some(group) => self.context.home.group(group).await?,
            None => GroupState::Unknown,
        };
        match (state, group) {
            (GroupState::Carried([count, low, high]), Some(group)) => {
                self.out.line(format_args!("211 {count} {low} {high} {group}"));
                self.group = Some(group);
            }
            (GroupState::Removed, _) => self.out.line("411 no such group (removed by its owner)"),
            _ => self.out.line("411 no such group"),
        }
        Ok(())
    }

    /// A group of the embedded store has one article, its manifest, with the number 1.
    pub(super) async fn read_by_number(
        &mut self,
        part: &Part,
        numbers: RangeInclusive<u64>,
    ) -> Result<(), End> {
        let Some(group) = &self.group else {
            self.out.line("412 no group selected");
            return Ok(());
        };
        let manifest = self.context.home.manifests(std::slice::from_ref(group)).await?.pop().flatten();
        match manifest.filter(|_| numbers.contains(&1)) {
            Some((id, raw)) => write_part(&mut self.out, part, 1, &id, raw),
            None => self.out.line("423 no such article"),
        }
        Ok(())
    }

    /// On a partial node, gives the groups that a reader asks for the chance to arrive. Peers are no readers.
    pub(super) async fn look_up(&mut self, groups: impl IntoIterator<Item = GroupId>) {
        if let Some(partial) = self.listener.partial.as_ref().filter(|_| self.caller.is_stranger()) {
            partial.look_up(groups.into_iter().collect()).await;
        }
    }

    pub(super) async fn new_news(&mut self, groups: &Wildmat, since: Timestamp) -> Result<(), End> {
        self.charge(NEWNEWS_COST).await;
        let listed = self.context.home.news(groups, since).await?;
        self.list(listed).await
    }

    pub(super) async fn removals(&mut self) -> Result<(), End> {
        self.charge(NEWNEWS_COST).await;
        match self.context.home.embedded() {
            Some(embedded) => self.list(futures::stream::iter([Ok(embedded.removals())]).boxed()).await?,
            None => self.out.line("500 unknown command"),
        }
        Ok(())
    }

    async fn list(&mut self, mut listed: Ids) -> Result<(), End> {
        self.out.line("230 new articles follow");
        // A list that is cut short must not end in a dot, or the client would move its cursor.
        while let Some(ids) = listed.try_next().await.map_err(|_| End::Abruptly)? {
            for id in self.readable(ids).await.map_err(|_| End::Abruptly)? {
                id.write_to(&mut self.out.buffer);
                self.out.buffer.extend_from_slice(b"\r\n");
                self.out.flush_if_full().await?;
            }
        }
        self.out.line(".");
        Ok(())
    }

    pub(super) async fn blob(&mut self, id: &BlobId) -> Result<(), End> {
        // The answer may take a while, and must not hold up those before it.
        self.out.flush().await?;
        // A peer that has logged in is an engine, which may be waiting for the same file from us.
        let answer = self.listener.files.blob(id, self.caller.is_stranger(), &self.account()).await?;
        let cost = match &answer {
            BlobAnswer::Content { is_free: true, .. } => 0,
            BlobAnswer::Content { content, .. } => blob_cost(content.len()),
            BlobAnswer::AtHome | BlobAnswer::Later | BlobAnswer::Unknown => 1,
        };
        self.charge(cost).await;
        match answer {
            // The relay passes it on a piece at a time, so a slow reader holds none of our memory.
            BlobAnswer::AtHome => {
                self.relay(Relayed { line: format!("BLOB {id}\r\n").into(), form: Form::Plain }).await?
            }
            BlobAnswer::Content { content, .. } => {
                self.out.line(format_args!("226 {} {id}", content.len()));
                self.out.flush().await?;
                self.out.writer.write(&content).await?;
            }
            BlobAnswer::Later => self.out.line("436 try later"),
            BlobAnswer::Unknown => self.out.line("430 no such blob"),
        }
        Ok(())
    }
}

/// Those of home's articles that a peer's `groups` keeps it from reading. A plain server's feeder has no right to
/// read, whereas a node shows all but local groups to anybody.
async fn unsubscribed(
    peer: &Peer,
    copies: impl Iterator<Item = (&MessageId, &Bytes)>,
) -> Result<HashSet<MessageId>, HomeError> {
    let (network, pattern) = (peer.context.network(), &peer.config.groups);
    if network != Network::Plain || pattern.is_nothing() || pattern.is_everything() {
        return Ok(HashSet::new());
    }
    let copies: Vec<_> = copies.map(|(id, raw)| (id.clone(), raw.clone())).collect();
    let mut unsubscribed: HashSet<_> = copies.iter().map(|(id, _)| id.clone()).collect();
    let parse = move |(id, raw)| network.parse(&id, raw).ok();
    let articles: Vec<_> = blocking(move || copies.into_iter().filter_map(parse).collect()).await;
    let carried = sharing::carried_groups(peer, &articles).await?;
    for article in
        articles.iter().filter(|it| network.is_subscribed(it, pattern, &|name| carried.contains(name)))
    {
        unsubscribed.remove(article.id());
    }
    Ok(unsubscribed)
}

fn write_part(out: &mut Output, part: &Part, number: u64, id: &MessageId, raw: Bytes) {
    let halves = || {
        memchr::memmem::find(&raw, b"\r\n\r\n")
            .map_or((&raw[..], &raw[..0]), |at| (&raw[..at + 2], &raw[at + 4..]))
    };
    match part {
        Part::Article => out.block(format_args!("220 {number} {id}"), &raw),
        Part::Head => out.block(format_args!("221 {number} {id}"), halves().0),
        Part::Body => out.block(format_args!("222 {number} {id}"), halves().1),
        Part::Stat => out.line(format_args!("223 {number} {id}")),
        Part::Header(name) => out.block("225 headers follow", header_line(number, name, raw).as_bytes()),
    }
}

fn header_line(number: u64, name: &str, raw: Bytes) -> String {
    let article = Article::parse(raw).ok();
    let value = article.as_ref().and_then(|article| article.header(name)).unwrap_or_default();
    format!("{number} {}", value.replace(char::is_control, " "))
}
