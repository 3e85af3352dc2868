//! What may leave home for a peer. In doubt, an article stays.

use super::Reason;
use crate::protocol::{Article, Kind, Network, Refusal, Wildmat};

/// What our configuration says of a peer that is to get articles.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    /// The kind of network that it shares with home.
    pub network: Network,
    /// What we send it.
    pub groups: &'a Wildmat,
    /// Its name in `Path` headers.
    pub path_identity: &'a str,
}

impl Recipient<'_> {
    /// Whether the article may go to this peer. [`Reason::Deferred`] means that we cannot tell yet.
    ///
    /// `manifest` is the current one of its group, and `is_carried` tells whether home has a newsgroup. The caller
    /// must know a removal not to be a local group's, since its manifest is gone.
    pub fn may_get(
        self,
        article: &Article,
        manifest: Option<&Article>,
        is_carried: &dyn Fn(&str) -> bool,
    ) -> Result<(), Reason> {
        let may_leave = self.network.may_leave(article, manifest);
        if may_leave == Some(false) {
            Err(Refusal::Local.into())
        } else if !self.network.is_subscribed(article, self.groups, is_carried) {
            Err(Reason::NotSent)
        } else if self.network.has_been_at(article, self.path_identity) {
            Err(Reason::InPath)
        } else if article.kind() == Kind::Manifest
            && manifest.is_none_or(|current| current.supersedes(article))
        {
            Err(Refusal::Stale.into())
        } else if may_leave.is_none() && article.kind() != Kind::Removal {
            Err(Reason::Deferred)
        } else {
            Ok(())
        }
    }
}
