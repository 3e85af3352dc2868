//! A record of the commands that clients sent through a proxy.

use std::io::Write;
use std::sync::Arc;

use flate2::write::DeflateDecoder;
use parking_lot::Mutex;

use super::articles::Article;
use super::wire::{block_follows, word};

/// Command lines of all connections in order of arrival, without their blocks. Clones share one record.
#[derive(Clone, Default)]
pub struct Commands(Arc<Mutex<Vec<String>>>);

impl Commands {
    pub fn record(&self, line: &str) {
        self.0.lock().push(line.to_owned());
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn count(&self, verb: &str) -> usize {
        self.arguments(verb).len()
    }

    /// The first argument of each command with this verb.
    pub fn arguments(&self, verb: &str) -> Vec<String> {
        let lines = self.0.lock();
        lines.iter().filter(|line| word(line, 0) == verb).map(|line| word(line, 1).to_owned()).collect()
    }

    /// Where the first command with this verb stands.
    #[track_caller]
    pub fn position(&self, verb: &str) -> usize {
        let position = self.0.lock().iter().position(|line| word(line, 0) == verb);
        position.unwrap_or_else(|| panic!("{verb} was never sent"))
    }

    /// Asserts that no command carried any of these articles. `CHECK` is how the engine reads home's history.
    #[track_caller]
    pub fn assert_never_sent<'a>(&self, articles: impl IntoIterator<Item = &'a Article>) {
        self.assert_never_named(&["TAKETHIS", "IHAVE"], articles);
    }

    /// Asserts that no command offered or sent any of these articles.
    #[track_caller]
    pub fn assert_never_offered<'a>(&self, articles: impl IntoIterator<Item = &'a Article>) {
        self.assert_never_named(&["CHECK", "TAKETHIS", "IHAVE"], articles);
    }

    #[track_caller]
    pub fn assert_never_named<'a>(&self, verbs: &[&str], articles: impl IntoIterator<Item = &'a Article>) {
        let offers: Vec<_> = verbs.iter().flat_map(|verb| self.arguments(verb)).collect();
        for article in articles {
            assert!(
                !offers.contains(&article.id),
                "{} in {} was named by {verbs:?}",
                article.id,
                article.group
            );
        }
    }
}

/// Picks the command lines out of what one client sends, however that is cut into chunks.
pub struct Tap {
    commands: Commands,
    line: Vec<u8>,
    in_block: bool,
    has_asked_to_compress: bool,
    inflater: Option<DeflateDecoder<Vec<u8>>>,
}

impl Tap {
    pub fn new(commands: Commands) -> Self {
        Self { commands, line: Vec::new(), in_block: false, has_asked_to_compress: false, inflater: None }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        // The client waits for the answer, so the next chunk shows what that was.
        if std::mem::take(&mut self.has_asked_to_compress) && !chunk.is_ascii() {
            self.inflater = Some(DeflateDecoder::new(Vec::new()));
        }
        let inflated = self.inflater.as_mut().map(|inflater| {
            inflater.write_all(chunk).and_then(|()| inflater.flush()).expect("a client's DEFLATE stream");
            std::mem::take(inflater.get_mut())
        });
        for piece in inflated.as_deref().unwrap_or(chunk).split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.line);
        if self.in_block {
            self.in_block = line != ".\r\n";
        } else if word(&line, 0).contains(':') {
            // A header, so the server has said to go ahead with IHAVE or POST.
            self.in_block = true;
        } else {
            self.in_block = block_follows(&line);
            self.has_asked_to_compress = word(&line, 0) == "COMPRESS";
            self.commands.record(line.trim_end());
        }
        self.line.clear();
    }
}
