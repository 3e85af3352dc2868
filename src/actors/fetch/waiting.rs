//! The articles that a pull has yet to ask for, and how they are cut into batches.

use std::collections::VecDeque;

use futures::stream::{BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt};

use super::intake::Claim;
use super::pull::{LONGEST_WAIT, Pull, Wanted};
use crate::actors::claims::Holder;
use crate::actors::failure::Failure;
use crate::actors::window::Slot;

/// A pull looks this many of its windows ahead for articles that no other peer is being asked for.
const WINDOWS_PASSED_OVER: usize = 4;
const LEAST_PASSED_OVER: usize = 1024;

pub(super) type Batches<'a> = BoxStream<'a, Result<Vec<Wanted>, Failure>>;

/// A batch that has its place in the window, and its claims.
pub(super) struct Claimed {
    pub wanted: Vec<Wanted>,
    pub holder: Holder<Claim>,
    pub slot: Slot,
}

pub(super) struct Waiting<'a> {
    /// Each with whether it is asked for even if it is claimed for another peer.
    front: VecDeque<(Wanted, bool)>,
    rest: Fuse<Batches<'a>>,
    /// The articles that another peer was being asked for when their turn came.
    contended: Vec<Wanted>,
}

impl<'a> Waiting<'a> {
    pub fn new(wanted: Batches<'a>) -> Self {
        Self { front: VecDeque::new(), rest: wanted.fuse(), contended: Vec::new() }
    }

    pub fn put_back(&mut self, wanted: Vec<Wanted>) {
        wanted.into_iter().rev().for_each(|wanted| self.front.push_front((wanted, false)));
    }

    /// Waits for room in the window. Gives None at the end, and once a batch has left articles over.
    pub async fn next_batch(&mut self, pull: &Pull) -> Result<Option<Claimed>, Failure> {
        while self.refill(pull).await? {
            let slot = pull.window.slot(self.front.len()).await;
            if !pull.notes.lock().left_over.is_empty() {
                break;
            }
            let (mut wanted, mut holder) = (Vec::with_capacity(slot.articles), pull.intake.claims.holder());
            while wanted.len() < slot.articles
                && let Some((next, insists)) = self.front.pop_front()
            {
                if holder.claim(next.claims()) || insists { &mut wanted } else { &mut self.contended }
                    .push(next);
            }
            if !wanted.is_empty() {
                return Ok(Some(Claimed { wanted, holder, slot }));
            }
        }
        Ok(None)
    }

    /// Returns whether there is anything to ask for.
    async fn refill(&mut self, pull: &Pull) -> Result<bool, Failure> {
        while self.front.is_empty() {
            let most = (WINDOWS_PASSED_OVER * pull.articles_ahead()).max(LEAST_PASSED_OVER);
            match if self.contended.len() < most { self.rest.try_next().await? } else { None } {
                Some(more) => self.front = more.into_iter().map(|wanted| (wanted, false)).collect(),
                None if self.contended.is_empty() => return Ok(false),
                // What other peers were fetching may come to nothing, or in a spoiled copy.
                None => {
                    let claims = self.contended.iter().flat_map(Wanted::claims).collect::<Vec<_>>();
                    let insists =
                        tokio::time::timeout(LONGEST_WAIT, pull.intake.claims.free(&claims)).await.is_err();
                    self.front =
                        std::mem::take(&mut self.contended).into_iter().map(|it| (it, insists)).collect();
                }
            }
        }
        Ok(true)
    }
}
