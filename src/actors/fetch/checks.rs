//! The checks that every article goes through on its way home, off the network thread.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;

use crate::actors::{Peer, Shared};
use crate::home::Terms;
use crate::protocol::{Article, GroupId, MessageId, Refusal};
use crate::runtime::blocking;

type Checked = Vec<Result<Article, Refusal>>;

impl Shared {
    /// Checks copies that `peer` sent under these Message-IDs. The manifests of the groups `asked_for` are
    /// needed whatever a partial node's ranges.
    pub(in crate::actors) async fn check(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        terms: &Arc<Terms>,
        copies: Vec<(MessageId, Bytes)>,
        asked_for: HashSet<GroupId>,
    ) -> Checked {
        peer.metrics.fetched.inc_by(copies.len() as u64);
        let (shared, peer) = (self.clone(), peer.clone());
        let as_promised = move |id: &MessageId, article: &Article| match article {
            _ if article.id() != id => Err(Refusal::Signature),
            _ if !article.is_in(&peer.config.accept) => Err(Refusal::NotAccepted),
            _ if article.manifest().is_some() && asked_for.contains(article.group()) => Ok(()),
            _ => shared.needs(article),
        };
        self.check_all(terms, copies, as_promised).await
    }

    /// Applies the protocol's checks, then `further`, and last those of home, which may be slow.
    pub(super) async fn check_all(
        self: &Arc<Self>,
        terms: &Arc<Terms>,
        copies: Vec<(MessageId, Bytes)>,
        further: impl Fn(&MessageId, &Article) -> Result<(), Refusal> + Send + 'static,
    ) -> Checked {
        if copies.is_empty() {
            return Vec::new();
        }
        let _processor = self.intake.processors.acquire().await;
        let (shared, terms, now) = (self.clone(), terms.clone(), self.clock.now());
        let check = move |(id, raw)| {
            let article =
                terms.network.check(&id, raw, &terms.info.policy, &shared.config.key_bound_names, now)?;
            further(&id, &article)?;
            shared.home.examine(&article)?;
            Ok(article)
        };
        blocking(move || copies.into_iter().map(check).collect()).await
    }
}
