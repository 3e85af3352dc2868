//! The directory of the files that home has yet to collect, and of the articles that wait for theirs.
//!
//! All of it can be fetched again, so nothing is synced. What is read back is checked instead.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{RESERVE_BYTES, Store, StoreError, decode, directory, encode};
use crate::protocol::{Article, Blob, BlobId, GroupId, MessageId, Timestamp};

const DIRECTORY: &str = "files";

/// An article that waits for its files. The spool keeps the fields in this order, and then the article.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldArticle {
    pub id: MessageId,
    pub group: GroupId,
    /// The name of the peer that sent it.
    pub source: String,
    /// The files that home will ask for. There are none if the article is over one of home's daily quotas.
    pub files: Vec<Blob>,
    pub was_pushed: bool,
    /// Its place in the order of arrival.
    pub sequence: u64,
    pub since: Timestamp,
    /// The bytes of the article itself.
    pub size: usize,
}

pub struct FileSpool<'a>(pub &'a Store);

impl FileSpool<'_> {
    /// The held articles and the files. Anything else in the directory is removed.
    pub fn contents(&self) -> (Vec<HeldArticle>, Vec<Blob>) {
        let (mut articles, mut files) = (Vec::new(), Vec::new());
        for entry in directory::entries(&self.path("")) {
            let id = entry.file_name().to_str().and_then(BlobId::parse);
            if let (Some(id), Ok(metadata)) = (id, entry.metadata()) {
                files.push(Blob { id, size: metadata.len() as usize });
            } else if let Some((held, _)) = read_held(entry.path()) {
                articles.push(held);
            } else {
                let _ = fs::remove_file(entry.path());
            }
        }
        (articles, files)
    }

    /// Fails if nothing can be written here.
    pub fn ensure_writable(&self) -> Result<(), StoreError> {
        self.write(self.path("probe"), b"")?;
        Ok(fs::remove_file(self.path("probe"))?)
    }

    pub fn put_file(&self, id: &BlobId, content: &[u8]) -> Result<(), StoreError> {
        self.write(self.path(id), content)
    }

    /// The file, unless it is gone or damaged.
    pub fn file(&self, id: &BlobId) -> Option<Bytes> {
        fs::read(self.path(id)).ok().filter(|content| BlobId::of(content) == *id).map(Bytes::from)
    }

    pub fn put_article(&self, held: &HeldArticle, article: &Article) -> Result<(), StoreError> {
        self.write(self.article_path(&held.id), &encode(&(held, &article.raw()[..])))
    }

    /// The article, unless it is gone or damaged.
    pub fn article(&self, id: &MessageId) -> Option<Article> {
        let (_, raw) = read_held(self.article_path(id))?;
        Article::parse(raw.into()).ok().filter(|article| article.id() == id && article.verify().is_ok())
    }

    /// Removes these. One that cannot be removed is found again at the next start.
    pub fn remove(&self, articles: &[MessageId], files: &[BlobId]) {
        let paths = articles.iter().map(|id| self.article_path(id));
        paths.chain(files.iter().map(|id| self.path(id))).for_each(|path| _ = fs::remove_file(path));
    }

    fn write(&self, path: PathBuf, content: &[u8]) -> Result<(), StoreError> {
        self.0.0.directory.ensure_room(RESERVE_BYTES + content.len() as u64)?;
        match fs::create_dir(self.path("")) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(fs::write(path, content)?),
        }
    }

    fn article_path(&self, id: &MessageId) -> PathBuf {
        self.path(hex::encode(id.digest()))
    }

    fn path(&self, name: impl ToString) -> PathBuf {
        self.0.directory().join(DIRECTORY).join(name.to_string())
    }
}

fn read_held(path: PathBuf) -> Option<(HeldArticle, Vec<u8>)> {
    decode(&fs::read(path).ok()?).ok()
}
