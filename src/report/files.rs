//! Where each of an article's files stands, for `why`.

use serde::{Deserialize, Serialize};

use super::reporter::Reporter;
use crate::actors::Failure;
use crate::nntp::BlobState;
use crate::protocol::{Blob, BlobId, MessageId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileStanding {
    pub id: BlobId,
    /// Its bytes, as the article states them.
    pub size: usize,
    /// `at_home`, `collecting`, `refused`, `not_carried`, `missing`, `at_hand` or `wanted`.
    pub state: String,
    pub explanation: String,
}

impl FileStanding {
    fn new(Blob { id, size }: Blob, (state, explanation): (&str, &str)) -> Self {
        Self { id, size, state: state.to_owned(), explanation: explanation.to_owned() }
    }
}

impl Reporter {
    /// The files of an article that waits for them, or that home has.
    pub(super) async fn files_of(&self, id: &MessageId) -> Result<Vec<FileStanding>, Failure> {
        let (awaited, home) = (self.files.held_for(id.clone()).await?, &self.context.home);
        let Some(server) = home.server().filter(|_| awaited.is_empty()) else {
            let words = |is_at_hand| match is_at_hand {
                true => ("at_hand", "the engine has it, and home collects it once it has the article"),
                false => ("wanted", "the engine is asking the peers for it"),
            };
            return Ok(awaited.into_iter().map(|(file, is)| FileStanding::new(file, words(is))).collect());
        };
        let Some(Ok(article)) = home.parsed(&[id]).await?.pop() else { return Ok(Vec::new()) };
        let (files, carried) = (article.blobs(), home.terms().await?.carried_files(&article));
        let states = server.blob_states(&files.iter().map(|file| &file.id).collect::<Vec<_>>()).await?;
        let standing = |(file, state)| {
            let words = match state {
                BlobState::Held => ("at_home", "home has it"),
                BlobState::Collecting => ("collecting", "home is asking the engine and its peers for it"),
                BlobState::Refused => ("refused", "home's operator has refused it"),
                BlobState::Lacking if carried.contains(&file) => (
                    "missing",
                    "home no longer asks for it: no peer had it in time, home was restarted while it asked, or the file \
                     is over a daily quota or has expired",
                ),
                BlobState::Lacking => ("not_carried", "home's [blobs] settings leave it out"),
            };
            FileStanding::new(file, words)
        };
        Ok(files.into_iter().zip(states).map(standing).collect())
    }
}
