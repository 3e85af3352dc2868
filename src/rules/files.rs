//! Which of an article's files home will collect (UN-RFC 0027 §6.3, §8).

use std::collections::HashMap;

use crate::protocol::{Article, Blob, BlobPolicy, DAY, GroupId, PublicKey, Timestamp, Wildmat};

/// What is known of the files that home carries.
#[derive(Clone, Debug)]
pub struct FilePolicy {
    /// The largest file, in bytes.
    pub max_size: usize,
    /// What its node information says.
    pub stated: BlobPolicy,
    /// The groups whose files it carries.
    pub groups: Wildmat,
}

impl FilePolicy {
    /// The article's files that home carries, its quotas aside.
    pub fn carried(&self, article: &Article) -> Vec<Blob> {
        let mut files = article.blobs();
        files.retain(|file| {
            file.size <= self.max_size
                && self.groups.matches(article.group().as_str())
                && (self.stated.encrypted != Some(false) || article.header("Encrypted").is_none())
        });
        files
    }
}

/// The bytes that we have fetched today for each author and group. Home's own count can only be higher.
#[derive(Default)]
pub struct DailyUse {
    day: Timestamp,
    authors: HashMap<Option<PublicKey>, usize>,
    groups: HashMap<GroupId, usize>,
}

impl DailyUse {
    /// Counts an article's files if home's quotas leave room for all of them. Returns whether they do.
    pub fn charge(&mut self, policy: &BlobPolicy, article: &Article, bytes: usize, now: Timestamp) -> bool {
        if self.day != now / DAY {
            *self = Self { day: now / DAY, ..Self::default() };
        }
        let of_author = self.authors.entry(article.author().copied()).or_default();
        let of_group = self.groups.entry(article.group().clone()).or_default();
        let fits = |used: usize, quota: Option<usize>| quota.is_none_or(|quota| used + bytes <= quota);
        let has_room = fits(*of_author, policy.daily_per_key) && fits(*of_group, policy.daily_per_group);
        if has_room {
            (*of_author, *of_group) = (*of_author + bytes, *of_group + bytes);
        }
        has_room
    }
}
