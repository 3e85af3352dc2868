//! Downloading files from one peer into the spool.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::wants::Answer;
use crate::actors::peer::Peer;
use crate::actors::window::Window;
use crate::nntp::{BlobReply, Endpoint, Link, Mode, NntpError, Spooled};
use crate::protocol::{Blob, BlobId};
use crate::runtime::blocking;
use crate::store::FileSpool;

/// A connection for files, which all downloads from the peer share.
#[derive(Clone)]
pub(super) struct Downloader {
    pub peer: Arc<Peer>,
    link: Arc<Link>,
    window: Arc<Window>,
    /// One failure ends all downloads. Each would otherwise wait out a silent peer in turn.
    failed: CancellationToken,
}

impl Downloader {
    /// Does not dial yet.
    pub fn new(peer: Arc<Peer>) -> Self {
        // Most files are compressed or encrypted already.
        let link = Arc::new(Link::new(Endpoint { compresses: false, ..peer.endpoint(Mode::Reader) }));
        Self { link, window: Window::new(&peer.context.memory), peer, failed: CancellationToken::new() }
    }

    pub async fn dial(&self) -> Result<(), NntpError> {
        self.link.greeting().await.map(|greeting| self.window.set_round_trip(greeting.round_trip))
    }

    /// The bytes that may be under way.
    pub fn window(&self) -> usize {
        self.window.bytes()
    }

    pub async fn download(&self, Blob { id, size }: Blob) -> Result<Answer, NntpError> {
        let (mut slot, spill_to) = (self.window.slot_for_file(size), self.peer.context.store.directory());
        let reply = match self.failed.run_until_cancelled(self.link.blob(&id, spill_to)).await {
            Some(Err(NntpError::TempFile(error))) => return Ok(not_stored(&id, error)),
            Some(reply) => reply,
            None => return Ok(Answer::Failed),
        };
        let peer = self.peer.clone();
        Ok(match reply.inspect_err(|_| self.failed.cancel())? {
            BlobReply::Content(content) => {
                slot.holds([size]);
                blocking(move || check_and_store(&peer, &id, *content)).await
            }
            BlobReply::Later => Answer::Later,
            BlobReply::Unknown => Answer::Lacks,
        })
    }
}

/// Blocks.
fn check_and_store(peer: &Peer, id: &BlobId, content: Spooled) -> Answer {
    let content = match content.into_bytes() {
        Ok(content) => content,
        Err(error) => return not_stored(id, error),
    };
    if BlobId::of(&content) != *id {
        peer.metrics.errors["protocol"].inc();
        tracing::warn!(peer = peer.config.name, file = %id, "it sent other bytes than the file's");
        return Answer::Lacks;
    }
    let stored = FileSpool(&peer.context.store).put_file(id, &content);
    stored.map_or_else(|error| not_stored(id, error), |()| Answer::Fetched(content.len()))
}

fn not_stored(id: &BlobId, error: impl std::fmt::Display) -> Answer {
    tracing::warn!(file = %id, "not stored: {error}");
    Answer::NotStored
}
