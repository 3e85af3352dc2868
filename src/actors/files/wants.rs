//! The files that held articles need or that home is collecting, and the search for each. No I/O.
//!
//! ```text
//!   Idle ──▶ Queued ──▶ Downloading ──▶ AtHand ──▶ forgotten, once no article is held and home asks no more
//!    ▲         │ ▲           │
//!    └─────────┘ └───────────┘ one peer lacks it
//!    every peer lacks it
//! ```

use std::collections::{BTreeMap, HashMap, HashSet};

use super::suppliers::{Choice, Suppliers};
use crate::protocol::{Blob, BlobId, GroupId, MINUTE, MessageId, Timestamp};
use crate::rules::before_next_search;

/// The most bytes of files in the spool.
const SPOOL_BYTES: usize = 256 << 20;
/// This much of the spool is kept for files that home is asking for at the moment.
const RESERVED_BYTES: usize = 32 << 20;
/// Past this many files, no more are watched until home asks for them.
const MOST_FILES: usize = 100_000;
/// Peers are given files from this far into the queue.
const QUEUE_DEPTH: usize = 1024;
const ARTICLES_PER_FILE: usize = 8;
/// Home is asked this often about a file that is not at hand, and at every chance about one that is.
pub(super) const LOOK_EVERY: Timestamp = 30;
const AT_ONCE: Timestamp = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    AskedByHome,
    Pushed,
    Pulled,
}

/// What came of asking one peer for a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Answer {
    /// The file is in the spool, with this size.
    Fetched(usize),
    /// The peer sent the file, and the spool could not take it.
    NotStored,
    Lacks,
    /// The peer is fetching the file itself.
    Later,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Idle,
    Queued,
    Downloading,
    AtHand,
}

/// An article that names a file.
#[derive(Clone, Copy)]
pub(super) struct Naming<'a> {
    pub article: &'a MessageId,
    pub group: &'a GroupId,
    pub source: Option<&'a str>,
}

pub(super) struct File {
    pub size: usize,
    pub stage: Stage,
    /// The latest articles that name it. A file that was found in the spool has none at first.
    pub articles: Vec<MessageId>,
    /// The peer that sent its article, which is asked first.
    pub source: Option<String>,
    /// Whether held articles no longer wait for it.
    pub is_given_up: bool,
    /// How often it has been served from the spool.
    served: u8,
    group: Option<GroupId>,
    /// The held articles that need it.
    holders: usize,
    /// While home may be collecting it, when to ask home about it next.
    next_look: Option<Timestamp>,
    place: (Priority, u64),
    search: Search,
}

impl File {
    /// Whether a search has ended without it, and none has found it since.
    pub fn is_not_found(&self) -> bool {
        self.search.failures > 0
    }

    /// Whether we are fetching it for home, and have not given up.
    pub fn is_sought(&self) -> bool {
        let is_awaited = self.stage == Stage::Idle && self.holders > 0;
        !self.is_given_up && (is_awaited || matches!(self.stage, Stage::Queued | Stage::Downloading))
    }

    pub fn is_in_first_search(&self) -> bool {
        matches!(self.stage, Stage::Queued | Stage::Downloading) && !self.is_not_found()
    }

    pub fn awaits_first_look(&self) -> bool {
        self.next_look == Some(AT_ONCE)
    }
}

#[derive(Default)]
struct Search {
    /// The peers that this search has asked.
    asked: Vec<String>,
    source_said: Option<Answer>,
    /// The searches that have not found the file.
    failures: u8,
    /// The seconds spent between searches and on peers that failed. Time in the queue does not count.
    waited: Timestamp,
    asked_at: Timestamp,
    next: Timestamp,
}

impl Search {
    /// A clock that is set back cannot make the pause longer than a minute.
    fn is_due(&self, now: Timestamp) -> bool {
        !(1..=MINUTE).contains(&(self.next - now))
    }
}

/// How long articles wait for a file that no peer has served. Home itself then asks for ten minutes more.
fn patience(source_said: Option<Answer>) -> Timestamp {
    match source_said {
        Some(Answer::Failed) => 10 * MINUTE,
        Some(Answer::Later) => 2 * MINUTE,
        _ => 0,
    }
}

#[derive(Default)]
pub(super) struct Wants {
    files: HashMap<BlobId, File>,
    queue: BTreeMap<(Priority, u64), BlobId>,
    at_hand: HashSet<BlobId>,
    /// The bytes that are at hand or being downloaded.
    bytes: usize,
    sequence: u64,
    /// The files that are to be removed from the spool.
    pub discarded: Vec<BlobId>,
}

impl Wants {
    pub fn get(&self, id: &BlobId) -> Option<&File> {
        self.files.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = &File> {
        self.files.values()
    }

    /// The sizes of the files at hand that home has yet to collect.
    pub fn uncollected(&self) -> impl Iterator<Item = usize> {
        let at_hand = self.at_hand.iter().filter_map(|id| self.files.get(id));
        at_hand.filter(|file| file.next_look.is_some()).map(|file| file.size)
    }

    /// Enters a file that was in the spool at the start.
    pub fn found_in_spool(&mut self, blob: &Blob) {
        self.entry(blob, None).next_look = Some(AT_ONCE);
        self.set_stage(&blob.id, Stage::AtHand);
    }

    /// Notes that an article is held for this file, and has been for `waited` seconds.
    pub fn hold(&mut self, blob: &Blob, naming: Naming<'_>, priority: Priority, waited: Timestamp) {
        let file = self.entry(blob, Some(naming));
        if file.holders == 0 {
            (file.is_given_up, file.search.waited) = (false, waited);
        }
        file.holders += 1;
        self.enqueue(&blob.id, priority);
    }

    /// Notes that an article which was held for this file no longer is.
    pub fn release(&mut self, id: &BlobId) {
        self.files.entry(id.clone()).and_modify(|file| file.holders = file.holders.saturating_sub(1));
        self.forget_if_unneeded(id);
    }

    /// Notes that home has an article with this file, and so may be collecting it.
    pub fn watch(&mut self, blob: &Blob, naming: Naming<'_>) {
        if self.files.len() < MOST_FILES || self.files.contains_key(&blob.id) {
            self.entry(blob, Some(naming)).next_look = Some(AT_ONCE);
        }
    }

    /// Home is collecting the file. Puts it first in the queue, unless the last search has only just ended.
    pub fn demand(&mut self, id: &BlobId, now: Timestamp) {
        if self.files.get(id).is_some_and(|file| file.stage == Stage::Queued || file.search.is_due(now)) {
            self.enqueue(id, Priority::AskedByHome);
        }
    }

    /// Starts the search for a file whose article we have handed in, since home will ask us first.
    pub fn prefetch(&mut self, id: &BlobId) {
        if self.files.get(id).is_some_and(|file| file.source.is_some() && file.search.failures == 0) {
            self.enqueue(id, Priority::Pushed);
        }
    }

    /// Stops the search for a file whose article home has got from a peer itself, since home asks there first.
    pub fn leave_to_home(&mut self, id: &BlobId) {
        let Some(file) = self.files.get_mut(id) else { return };
        (file.source, file.is_given_up) = (None, true);
        if file.stage == Stage::Queued && file.place.0 != Priority::AskedByHome {
            self.set_stage(id, Stage::Idle);
        }
    }

    /// Counts a time that the file was served, and returns how many came before.
    pub fn count_serving(&mut self, id: &BlobId) -> u8 {
        self.files.get_mut(id).map_or(u8::MAX, |file| {
            let before = file.served;
            file.served = before.saturating_add(1);
            before
        })
    }

    /// Removes the file from the spool or the queue.
    pub fn discard(&mut self, id: &BlobId) {
        if self.files.get(id).is_some_and(|file| file.stage != Stage::Downloading) {
            self.set_stage(id, Stage::Idle);
        }
    }

    /// Removes a file that home's operator has refused. No article waits for it any more.
    pub fn refuse(&mut self, id: &BlobId) {
        self.files.entry(id.clone()).and_modify(|file| file.is_given_up = true);
        self.discard(id);
        self.unwatch(id);
    }

    /// The files at hand whose articles are all still held, each with those.
    pub fn at_hand_for_held(&self) -> impl Iterator<Item = (BlobId, Vec<MessageId>)> {
        let at_hand = self.at_hand.iter().filter_map(|id| self.files.get_key_value(id));
        at_hand
            .filter(|(_, file)| file.next_look.is_none())
            .map(|(id, file)| (id.clone(), file.articles.clone()))
    }

    /// The files about which home is to be asked now, each with its articles.
    pub fn take_looks(&mut self, now: Timestamp, most: usize) -> Vec<(BlobId, Vec<MessageId>)> {
        // The second test covers a clock that was set back.
        let is_due = |at| at <= now || at > now + LOOK_EVERY;
        let mut due: Vec<_> =
            self.files.iter_mut().filter(|(_, it)| it.next_look.is_some_and(is_due)).collect();
        due.sort_unstable_by_key(|(_, file)| file.stage != Stage::AtHand);
        let take = |(id, file): (&BlobId, &mut File)| {
            file.next_look = Some(if file.stage == Stage::AtHand { now } else { now + LOOK_EVERY });
            (id.clone(), file.articles.clone())
        };
        due.into_iter().take(most).map(take).collect()
    }

    /// Has home asked at the next chance about the files of these articles.
    pub fn look_soon(&mut self, articles: &HashSet<MessageId>) {
        for file in self.files.values_mut().filter(|it| it.articles.iter().any(|id| articles.contains(id))) {
            file.next_look = file.next_look.map(|_| AT_ONCE);
        }
    }

    /// Home was not collecting the file at the last look. It may be now, if it has accepted another article since.
    pub fn unwatch(&mut self, id: &BlobId) {
        self.files.entry(id.clone()).and_modify(|file| _ = file.next_look.take_if(|at| *at != AT_ONCE));
        self.forget_if_unneeded(id);
    }

    /// Starts new searches for the files that held articles still wait for.
    pub fn search_again(&mut self, now: Timestamp) {
        let is_due = |file: &File| file.stage == Stage::Idle && file.is_sought() && file.search.is_due(now);
        let due = self.files.iter().filter(|(_, file)| is_due(file)).map(|(id, _)| id.clone());
        due.collect::<Vec<_>>().iter().for_each(|id| self.set_stage(id, Stage::Queued));
    }

    /// Gives queued files to the peers that have room. Returns each with its size and the place of its peer.
    pub fn assign(&mut self, suppliers: &mut Suppliers, now: Timestamp) -> Vec<(Blob, usize)> {
        let (mut downloads, mut passed, mut after) = (Vec::new(), 0, (Priority::AskedByHome, 0));
        while let Some((&place, id)) = self.queue.range(after..).next().filter(|_| passed < QUEUE_DEPTH) {
            after = (place.0, place.1 + 1);
            let id = id.clone();
            let Some(File { size, group: Some(group), source, search, .. }) = self.files.get_mut(&id) else {
                continue;
            };
            let reserved = if place.0 == Priority::AskedByHome { 0 } else { RESERVED_BYTES };
            if self.bytes + *size + reserved > SPOOL_BYTES {
                break;
            }
            match suppliers.choose(group, source.as_deref(), &search.asked, *size, now) {
                Choice::Ask(at) => {
                    search.asked_at = now;
                    downloads.push((Blob { id: id.clone(), size: *size }, at));
                    self.set_stage(&id, Stage::Downloading);
                }
                Choice::Wait => passed += 1,
                Choice::Nobody { source_may_return } => {
                    if source_may_return {
                        search.source_said = Some(Answer::Failed);
                    }
                    self.end_search(&id, now);
                }
            }
        }
        downloads
    }

    /// Takes in what came of a download.
    pub fn answered(&mut self, id: &BlobId, peer: &str, answer: Answer, now: Timestamp) {
        self.set_stage(id, Stage::Queued);
        let Some(file) = self.files.get_mut(id) else { return };
        if answer == Answer::Failed {
            file.search.waited += (now - file.search.asked_at).max(0);
        }
        if answer == Answer::NotStored {
            // Home may still get it from a peer.
            file.is_given_up = true;
            self.end_search(id, now);
        } else if let Answer::Fetched(size) = answer {
            // An article can state a wrong size, but not a wrong ID.
            (file.size, file.search) = (size, Search::default());
            self.set_stage(id, Stage::AtHand);
        } else {
            file.search.asked.push(peer.to_owned());
            if file.source.as_deref() == Some(peer) {
                file.search.source_said = Some(answer);
            }
        }
        self.forget_if_unneeded(id);
    }

    fn end_search(&mut self, id: &BlobId, now: Timestamp) {
        self.set_stage(id, Stage::Idle);
        let Some(File { search, is_given_up, .. }) = self.files.get_mut(id) else { return };
        *is_given_up |= search.waited >= patience(search.source_said);
        let failures = search.failures.saturating_add(1);
        let pause = before_next_search(failures);
        *search = Search { failures, waited: search.waited + pause, next: now + pause, ..Search::default() };
    }

    fn entry(&mut self, blob: &Blob, naming: Option<Naming<'_>>) -> &mut File {
        self.sequence += 1;
        let file = self.files.entry(blob.id.clone()).or_insert_with(|| File {
            size: blob.size,
            stage: Stage::Idle,
            articles: Vec::new(),
            source: None,
            is_given_up: false,
            served: 0,
            group: None,
            holders: 0,
            next_look: None,
            place: (Priority::Pulled, self.sequence),
            search: Search::default(),
        });
        if let Some(Naming { article, group, source }) =
            naming.filter(|it| !file.articles.contains(it.article))
        {
            file.articles.insert(0, article.clone());
            file.articles.truncate(ARTICLES_PER_FILE);
            (file.group, file.source) =
                (Some(group.clone()), source.map(str::to_owned).or(file.source.take()));
        }
        file
    }

    /// Queues a file that is idle, or moves up one that is queued.
    fn enqueue(&mut self, id: &BlobId, priority: Priority) {
        let is_open =
            |file: &&mut File| matches!(file.stage, Stage::Idle | Stage::Queued) && file.group.is_some();
        if let Some(file) = self.files.get_mut(id).filter(is_open) {
            self.queue.remove(&file.place);
            file.place.0 = file.place.0.min(priority);
            self.set_stage(id, Stage::Queued);
        }
    }

    fn forget_if_unneeded(&mut self, id: &BlobId) {
        let is_unneeded =
            |it: &File| it.holders == 0 && it.next_look.is_none() && it.stage != Stage::Downloading;
        if self.files.get(id).is_some_and(is_unneeded) {
            self.set_stage(id, Stage::Idle);
            self.files.remove(id);
        }
    }

    /// The one place where a stage changes, so that the queue and the counts follow.
    fn set_stage(&mut self, id: &BlobId, stage: Stage) {
        let Some(file) = self.files.get_mut(id) else { return };
        let room = |stage| if matches!(stage, Stage::Downloading | Stage::AtHand) { file.size } else { 0 };
        self.bytes = self.bytes - room(file.stage) + room(stage);
        self.queue.remove(&file.place);
        if self.at_hand.remove(id) {
            self.discarded.push(id.clone());
        }
        match stage {
            Stage::Queued => _ = self.queue.insert(file.place, id.clone()),
            Stage::AtHand => _ = self.at_hand.insert(id.clone()),
            Stage::Idle | Stage::Downloading => {}
        }
        file.stage = stage;
    }
}
