//! The state of fetching from one peer during one pass or lookup.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::intake::{Claim, Intake};
use crate::actors::failure::Failure;
use crate::actors::peer::Peer;
use crate::actors::window::Window;
use crate::home::Terms;
use crate::nntp::{Greeting, Link, NntpError};
use crate::protocol::{GroupId, MessageId};
use crate::reconcile::Difference;
use crate::rules::inbound::Route;

/// How long another peer's download of an article is waited for before this peer is asked anyway.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Wanted {
    pub id: MessageId,
    /// The difference that the article would close, if a reconciliation found it.
    pub difference: Option<Difference>,
    pub route: Route,
}

impl Wanted {
    pub fn new(id: MessageId, difference: Option<Difference>) -> Self {
        Self { id, difference, route: Route::Direct }
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = Claim> + Clone + use<> {
        let group = self.difference.as_ref().map(|difference| Claim::Group(difference.key));
        [Claim::Article(self.id.clone())].into_iter().chain(group)
    }
}

/// What the batches of one pull share. They run side by side, and this ends with the last of them.
pub(crate) struct Pull {
    pub intake: Arc<Intake>,
    pub peer: Arc<Peer>,
    pub link: Arc<Link>,
    pub greeting: Arc<Greeting>,
    pub terms: Arc<Terms>,
    pub(super) notes: Mutex<Notes>,
    /// Whether the peer answers `HDR`, which only saves downloads.
    pub(super) tells_headers: AtomicBool,
    /// Manifests handed in by this pass and those beside it.
    pub(super) filled: Arc<AtomicUsize>,
    pub(super) window: Arc<Window>,
}

/// What the batches so far have shown.
#[derive(Default)]
pub(super) struct Notes {
    pub is_held_back: bool,
    /// What went wrong with the last article at which the peer failed, unless it has served one since.
    pub unserved: Option<NntpError>,
    /// Whether an article that is to be tried again has found no room in the ledger.
    pub ledger_is_full: bool,
    /// The articles of the batches that ran out of memory, which go ahead of all that have not been asked for.
    pub left_over: Vec<Wanted>,
    /// Why looking up manifests has failed. The pull goes on without them.
    pub lookup_failure: Option<Failure>,
    /// Whether the log has said that the peer lists lines that are no Message-IDs.
    pub listed_nonsense: bool,
}

impl Pull {
    pub fn new(
        intake: &Arc<Intake>,
        peer: &Arc<Peer>,
        link: Arc<Link>,
        greeting: Arc<Greeting>,
        terms: Arc<Terms>,
    ) -> Arc<Self> {
        let (tells_headers, filled) = (greeting.capabilities.has("HDR").into(), intake.fill_count());
        let (intake, peer, notes) = (intake.clone(), peer.clone(), Mutex::default());
        let window = Window::new(&intake.context.memory);
        window.set_round_trip(greeting.round_trip);
        Arc::new(Self { intake, peer, link, greeting, terms, notes, tells_headers, filled, window })
    }

    /// About how many articles are under way while there are enough to fetch.
    pub fn articles_ahead(&self) -> usize {
        self.window.articles()
    }

    pub fn is_held_back(&self) -> bool {
        self.notes.lock().is_held_back
    }

    /// What has gone wrong at the peer without ending the pass.
    pub fn tolerated_failure(&self) -> Result<(), Failure> {
        let notes = self.notes.lock();
        let unserved = notes.unserved.clone().map(Failure::Transfers);
        unserved.or_else(|| notes.lookup_failure.clone()).map_or(Ok(()), Err)
    }

    /// Counts manifests towards the fill. Returns how many came before them.
    pub(super) fn count_filled(&self, manifests: usize) -> usize {
        self.filled.fetch_add(manifests, Ordering::Relaxed)
    }

    /// The peer's manifests of these groups, where they are not the ones in the index.
    pub(super) async fn newer_manifests(&self, groups: &[GroupId]) -> Result<Vec<(Wanted, Bytes)>, Failure> {
        let context = &self.intake.context;
        let held = |group: &GroupId| context.home.item(group);
        let found = self.link.manifests_unless(groups, &held).await?;
        let wanted = |(group, found): (&GroupId, Option<(MessageId, Bytes)>)| {
            let (id, raw) = found?;
            let difference = Difference { key: group.into(), ours: held(group), theirs: Some(id.clone()) };
            let difference = context.config.key_bound_names.contains(group).then_some(difference);
            Some((Wanted { id, difference, route: Route::ManifestOf(group.clone()) }, raw))
        };
        Ok(groups.iter().zip(found).filter_map(wanted).collect())
    }
}
