//! Serving key-bound state: `XUN-RECONCILE` (UN-RFC 0040 §4.3) and `XUN-MANIFESTS` (UN-RFC 0041).

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::output::PIECE;
use super::session::{End, Pieces, Session};
use super::snapshots::Snapshot;
use crate::nntp::framing::lines;
use crate::protocol::{GroupId, MAX_ARTICLE, MessageId};
use crate::reconcile::{Answer, wire};

/// The memory for a request of more than one piece, with the longest line that it may have.
const LONG_REQUEST: usize = 1 << 20;
/// An answer with a longer list is written from a snapshot of the index.
const SHORT_LIST: u64 = 1024;
/// What a piece of an answer counts for against the rate limit.
const PIECE_COST: usize = 64;

const LOOKUP_GROUPS: usize = 256;
pub(super) const LOOKUP_BLOCK: usize = LOOKUP_GROUPS * 514;
const LOOKUP_BYTES: usize = 1 << 20;
const READER_LOOKUPS: (usize, Duration) = (60, Duration::from_secs(60));
/// Manifests read at a time, since each can be 64 KiB.
const READ_AT_ONCE: usize = 128;

impl Session {
    pub(super) async fn reconcile(&mut self) -> Result<(), End> {
        let (mut parser, mut draw) = (Ok(wire::Parser::for_request()), None);
        let mut pieces = Pieces::within(wire::MAX_BYTES);
        while let Some(lines) = pieces.next(&mut self.reader).await? {
            parser = parser.and_then(|parser| parser.feed(&lines));
            drop(lines);
            if !pieces.has_ended && draw.is_none() {
                draw = Some(self.draw(LONG_REQUEST).await);
            }
        }
        self.rounds += 1;
        if self.caller.is_stranger() && self.rounds > wire::READER_ROUNDS {
            self.turned_away("rounds");
            return Err(End::Saying("400 too many rounds; connect again"));
        }
        let request = match pieces.is_too_large() {
            false => parser.and_then(wire::Parser::finish),
            true => Err(wire::WireError { line: 1, fault: wire::Fault::TooLarge }),
        };
        let lines = request.as_ref().map_or(0, Vec::capacity);
        draw.iter().for_each(|draw| draw.resize(lines * size_of::<wire::Line>()));
        let mut answer = match request {
            Ok(request) => Answer::to(request),
            Err(error) => {
                self.out.line(format_args!("501 {error}"));
                return Ok(());
            }
        };
        let longest_list = answer.longest_list(&self.listener.intake.current_index().await?);
        let snapshot = match longest_list {
            ..=SHORT_LIST => None,
            _ if self.caller.is_stranger() => Some(self.listener.snapshots.next(&self.context).await),
            _ => Some(Snapshot::of(&self.context).into()),
        };
        let mut write_piece = |session: &mut Self| match &snapshot {
            Some(snapshot) => answer.write(&snapshot.index, &mut session.out.buffer, PIECE),
            None => {
                answer.write_whole_lists(&session.context.home.index().read(), &mut session.out.buffer, PIECE)
            }
        };
        self.out.line("295 reconcile");
        // A piece takes about a tenth of a millisecond, and the others get their turn after each.
        while !write_piece(self) {
            self.out.flush_if_full().await?;
            self.charge(PIECE_COST).await;
            tokio::task::yield_now().await;
        }
        self.out.line(".");
        Ok(())
    }

    pub(super) async fn manifests(&mut self) -> Result<(), End> {
        let block = self.block(LOOKUP_BLOCK).await?;
        let Some(asked) = block.as_deref().and_then(parse_lookup) else {
            self.out.line(format_args!(
                "501 send 1 to {LOOKUP_GROUPS} lines, each with a different group and perhaps a Message-ID"
            ));
            return Ok(());
        };
        if self.caller.is_stranger() && !self.may_look_up() {
            self.turned_away("rate");
            self.out.line("400 too many lookups; wait a minute");
            return Ok(());
        }
        self.charge(asked.len() / 8).await;
        self.look_up(asked.iter().filter_map(|asked| asked.group.clone())).await;
        let draw = self.draw(asked.len().min(READ_AT_ONCE) * MAX_ARTICLE).await;
        let (mut answer, mut sent) = (Vec::with_capacity(asked.len()), 0);
        for batch in asked.chunks(READ_AT_ONCE) {
            let groups: Vec<_> = batch
                .iter()
                .filter(|_| sent <= LOOKUP_BYTES)
                .filter_map(|asked| asked.group.clone())
                .collect();
            let mut found = self.context.home.manifests(&groups).await?.into_iter();
            for asked in batch {
                let found = asked.group.as_ref().and_then(|_| found.next()?);
                sent += found
                    .as_ref()
                    .filter(|(id, _)| asked.held.as_ref() != Some(id))
                    .map_or(0, |(_, raw)| raw.len());
                answer.push((sent <= LOOKUP_BYTES).then_some(found));
            }
        }
        draw.resize(answer.iter().flatten().flatten().map(|(_, raw)| raw.len()).sum());
        self.out.line(format_args!("296 {} manifests follow", asked.len()));
        for (Asked { name, held, .. }, answer) in asked.into_iter().zip(answer) {
            match answer {
                None => self.out.line(format_args!("431 {name}")),
                Some(None) => self.out.line(format_args!("411 {name}")),
                Some(Some((id, _))) if held.as_ref() == Some(&id) => {
                    self.out.line(format_args!("223 0 {id} {name}"))
                }
                Some(Some((id, raw))) => self.out.block(format_args!("220 0 {id} {name}"), &raw),
            }
            self.out.flush_if_full().await?;
        }
        Ok(())
    }

    fn may_look_up(&mut self) -> bool {
        let (count, period) = READER_LOOKUPS;
        self.lookups.retain(|at| at.elapsed() < period);
        let has_room = self.lookups.len() < count;
        self.lookups.extend(has_room.then(Instant::now));
        has_room
    }
}

/// One line of an `XUN-MANIFESTS` request.
pub(super) struct Asked<'a> {
    name: &'a str,
    /// None for a name that no group can have.
    pub group: Option<GroupId>,
    held: Option<MessageId>,
}

pub(super) fn parse_lookup(block: &[u8]) -> Option<Vec<Asked<'_>>> {
    let mut names = HashSet::new();
    let parse = |line| {
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
        let name = words.next().filter(|&name| !name.contains(char::is_control) && names.insert(name))?;
        let held = words.next().map_or(Some(None), |id| MessageId::parse(id.as_bytes()).map(Some))?;
        words.next().is_none().then(|| Asked { name, group: GroupId::parse(name), held })
    };
    let asked: Vec<_> = lines(block).take(LOOKUP_GROUPS + 1).map(parse).collect::<Option<_>>()?;
    (1..=LOOKUP_GROUPS).contains(&asked.len()).then_some(asked)
}
