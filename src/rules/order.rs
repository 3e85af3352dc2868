//! The order in which one group's waiting articles go to a peer while the group is changing.
//!
//! A server judges a post by the manifest and the keys that it holds at that moment. So each update goes after
//! the articles that home took before it, and ahead of those that home took after it.

use super::outbound::is_superseded;
use crate::protocol::{Article, Kind, Timestamp};

/// What an article means for the others of its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The group's current manifest.
    Manifest,
    /// A manifest that a later one has replaced.
    OldManifest,
    /// A key update.
    KeyUpdate,
    /// A post, a cancel or the like.
    Post,
}

impl Role {
    /// The role of `article`, where `current` is its group's manifest at home.
    pub fn of(article: &Article, current: Option<&Article>) -> Self {
        match article.kind() {
            Kind::Manifest if is_superseded(article, current) => Self::OldManifest,
            Kind::Manifest => Self::Manifest,
            Kind::KeyUpdate => Self::KeyUpdate,
            Kind::Removal | Kind::Other => Self::Post,
        }
    }
}

/// When each article may go, or None for an old manifest that no waiting article needs.
///
/// `waiting` is in home's order, and gives the time before which each article itself must not go.
pub fn turns(waiting: &[(Role, Timestamp)]) -> Vec<Option<Timestamp>> {
    let (mut last_update, mut latest) = (0, 0);
    let turn = |(at, &(role, earliest)): (usize, &(Role, Timestamp))| {
        let is_needed = matches!(waiting.get(at + 1), Some((Role::Post | Role::KeyUpdate, _)));
        if role == Role::OldManifest && !is_needed {
            return None;
        }
        latest = earliest.max(latest);
        if role != Role::Post {
            last_update = latest;
        }
        Some(earliest.max(last_update))
    };
    waiting.iter().enumerate().map(turn).collect()
}
