//! Passing home's replies on, a piece at a time, with key-bound groups left out of the lists (UN-RFC 0040 §3).

use std::collections::HashSet;

use bytes::Bytes;

use crate::listener::admission::blob_cost;
use crate::listener::relayed::Form;
use crate::listener::session::{End, Session};
use crate::nntp::Reader;
use crate::nntp::framing::Framing;
use crate::protocol::{GroupId, MessageId};

/// A command of our own, and how its reply begins, to show where the reply before it ends. `unseenet-node` 0.5.0
/// follows its 411 with a list if `LISTGROUP` names the selected group and that has since been removed.
pub(super) const END_MARK: (&[u8], &[u8]) = (b"DATE\r\n", b"111 ");

/// A refusal may quote any part of an article.
const STATUS_LINE: usize = 256 << 10;
const NODE_INFO: usize = 1 << 20;
const BLOB_PIECE: usize = 64 << 10;

type LineFilter<'a> = dyn Fn(&[u8]) -> bool + Sync + 'a;

/// A status line from home.
pub(super) struct StatusLine(Bytes);

impl StatusLine {
    pub fn is(&self, code: &str) -> bool {
        self.0.starts_with(code.as_bytes())
    }

    fn number(&self) -> usize {
        self.0
            .split(|&byte| byte == b' ')
            .nth(1)
            .and_then(|word| str::from_utf8(word).ok()?.parse().ok())
            .unwrap_or_default()
    }
}

impl Session {
    pub(super) async fn pass_on_status(&mut self, home: &mut Reader) -> Result<StatusLine, End> {
        // What has gathered goes out rather than wait for home.
        if home.unread().is_empty() {
            self.out.flush().await?;
        }
        let line = home.line(STATUS_LINE).await.map_err(End::home_has_gone)?;
        write_line(&mut self.out.buffer, &line);
        Ok(StatusLine(line))
    }

    /// `unlisted` are the IDs to leave out of a `NEWNEWS` answer.
    pub(super) async fn pass_on_reply(
        &mut self,
        home: &mut Reader,
        form: &Form,
        unlisted: &HashSet<MessageId>,
    ) -> Result<(), End> {
        let status = self.pass_on_status(home).await?;
        let context = self.context.clone();
        let is_ordinary = |line: &[u8]| {
            // The description behind the name may be in any encoding.
            let name = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
            let group = name.and_then(|name| GroupId::parse(str::from_utf8(name).ok()?));
            group.is_none_or(|group| !context.config.key_bound_names.contains(&group))
        };
        let is_news =
            |line: &[u8]| MessageId::parse(line.trim_ascii()).is_none_or(|id| !unlisted.contains(&id));
        match (status.0.get(..3).unwrap_or_default(), form) {
            (b"215", Form::NodeInfo) => self.pass_on_node_info(home).await?,
            (b"215" | b"231", _) => self.pass_on_block(home, Some(&is_ordinary)).await?,
            (b"230", _) if !unlisted.is_empty() => self.pass_on_block(home, Some(&is_news)).await?,
            (b"100" | b"220" | b"221" | b"222" | b"224" | b"225" | b"230", _)
            | (b"211", Form::ListGroup(_)) => self.pass_on_block(home, None).await?,
            (b"296", _) => {
                for _ in 0..status.number() {
                    if self.pass_on_status(home).await?.is("220") {
                        self.pass_on_block(home, None).await?;
                    }
                }
            }
            (b"226", _) => {
                self.charge(blob_cost(status.number())).await;
                for start in (0..status.number()).step_by(BLOB_PIECE) {
                    let piece = home
                        .bytes(BLOB_PIECE.min(status.number() - start))
                        .await
                        .map_err(End::home_has_gone)?;
                    self.out.buffer.extend_from_slice(&piece);
                    self.out.flush_if_full().await?;
                }
            }
            _ => {}
        }
        if matches!(form, Form::ListGroup(_)) {
            self.pass_on_up_to_mark(home).await?;
        }
        Ok(self.out.flush_if_full().await?)
    }

    async fn pass_on_up_to_mark(&mut self, home: &mut Reader) -> Result<(), End> {
        loop {
            let line = home.line(STATUS_LINE).await.map_err(End::home_has_gone)?;
            if line.starts_with(END_MARK.1) {
                return Ok(());
            }
            write_line(&mut self.out.buffer, &line);
            self.out.flush_if_full().await?;
        }
    }

    async fn pass_on_block(&mut self, home: &mut Reader, keep: Option<&LineFilter<'_>>) -> Result<(), End> {
        loop {
            let piece = home.piece().await.map_err(End::home_has_gone)?;
            match keep {
                Some(keep) => piece
                    .lines
                    .split_inclusive(|&byte| byte == b'\n')
                    .filter(|line| keep(line))
                    .for_each(|line| Framing::LineFeed.write_lines(&mut self.out.buffer, line)),
                None => Framing::LineFeed.write_lines(&mut self.out.buffer, &piece.lines),
            }
            if piece.is_last {
                self.out.line(".");
                return Ok(());
            }
            self.out.flush_if_full().await?;
        }
    }

    /// Home's own words, but for the key that peers meet here and the ranges of a partial node.
    async fn pass_on_node_info(&mut self, home: &mut Reader) -> Result<(), End> {
        let mut block = home.block(NODE_INFO).await.map_err(End::home_has_gone)?;
        if let Ok(serde_json::Value::Object(stated)) = serde_json::from_slice(&block) {
            let mut info = stated.clone();
            info.insert("node_key".into(), self.context.keys.identity.public().to_string().into());
            info.extend(
                self.context.config.key_bound.clone().map(|prefixes| ("key_bound".into(), prefixes.into())),
            );
            if info != stated {
                block = serde_json::Value::from(info).to_string().into();
            }
        }
        Framing::LineFeed.write_block(&mut self.out.buffer, &block);
        Ok(())
    }
}

fn write_line(out: &mut Vec<u8>, line: &[u8]) {
    out.extend_from_slice(line);
    out.extend_from_slice(b"\r\n");
}
