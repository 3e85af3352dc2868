//! The relayed commands in which the client speaks twice: `POST`, `BLOBPOST` and `XUN-WATCH`.

use std::time::Duration;

use crate::listener::relayed::{Form, Relayed};
use crate::listener::session::{End, LONGEST_LINE, Session};
use crate::nntp::Connection;
use crate::protocol::{Article, MAX_ARTICLE, Refusal, may_be_control};
use crate::rules::outbound::is_public_manifest;
use crate::store::Interest;

const BLOB_PIECE: usize = 64 << 10;
/// A watching server says something at least every 300 s.
const WATCH_SILENCE: Duration = Duration::from_secs(660);

impl Session {
    pub(super) async fn relay_interactive(
        &mut self,
        home: &mut Connection,
        Relayed { line, form }: Relayed,
    ) -> Result<(), End> {
        home.writer.write(&line).await.map_err(End::home_has_gone)?;
        let status = self.pass_on_status(&mut home.reader).await?;
        self.out.flush().await?;
        match form {
            Form::Post if status.is("340") => self.pass_on_post(home).await,
            Form::BlobPost(Some(size)) if status.is("345") => self.pass_on_blob(home, size).await,
            // Home has read a size that we cannot, so we do not know where the blob ends.
            Form::BlobPost(None) if status.is("345") => Err(End::Abruptly),
            Form::Watch if status.is("290") => self.pass_on_watch(home).await,
            _ => Ok(()),
        }
    }

    async fn pass_on_post(&mut self, home: &mut Connection) -> Result<(), End> {
        let raw = self.block(self.article_limit()).await?;
        // No signature is checked, so this takes less time than leaving the thread would.
        let parsed = raw.clone().map_or(Err(Refusal::Size), Article::parse);
        // Home may read what we cannot, so a control article that has not passed our screen never goes on.
        let raw = raw.filter(|raw| parsed.is_ok() || !may_be_control(raw));
        // Home awaits a block, and gets one that it refuses for the same reason.
        let stand_in =
            || if matches!(parsed, Err(Refusal::Size)) { vec![b'x'; MAX_ARTICLE] } else { Vec::new() };
        let mut block = Vec::new();
        home.writer.framing.write_block(&mut block, &raw.unwrap_or_else(|| stand_in().into()));
        home.writer.write(&block).await.map_err(End::home_has_gone)?;
        if self.pass_on_status(&mut home.reader).await?.is("240")
            && let Some(partial) = &self.listener.partial
            && let Some(manifest) = parsed.ok().filter(is_public_manifest)
        {
            partial.keep(vec![manifest.group().clone()], Interest::Own).await;
        }
        Ok(())
    }

    async fn pass_on_blob(&mut self, home: &mut Connection, size: usize) -> Result<(), End> {
        for start in (0..size).step_by(BLOB_PIECE) {
            let piece = self.reader.bytes(BLOB_PIECE.min(size - start)).await?;
            home.writer.write(&piece).await.map_err(End::home_has_gone)?;
        }
        self.pass_on_status(&mut home.reader).await.map(drop)
    }

    async fn pass_on_watch(&mut self, home: &mut Connection) -> Result<(), End> {
        let mut is_done = false;
        loop {
            let is_from_home = tokio::select! {
                arrived = tokio::time::timeout(WATCH_SILENCE, home.reader.arrival()) => {
                    arrived.map_err(|_| End::HOME_HAS_GONE)?.map(|()| true).map_err(End::home_has_gone)?
                }
                arrived = self.reader.arrival(), if !is_done => arrived.map(|()| false)?,
            };
            if is_from_home {
                if self.pass_on_status(&mut home.reader).await?.is("292") {
                    return Ok(());
                }
                if home.reader.unread().is_empty() {
                    self.out.flush().await?;
                }
                self.out.flush_if_full().await?;
            } else if self.reader.line(LONGEST_LINE).await?.trim_ascii().eq_ignore_ascii_case(b"DONE") {
                // A watching server ignores every other line.
                home.writer.write(b"DONE\r\n").await.map_err(End::home_has_gone)?;
                is_done = true;
            } else {
                self.count(1).await;
            }
        }
    }
}
