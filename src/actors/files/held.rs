//! The articles that wait for their files, and when each may go to home. No I/O.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::wants::{Naming, Priority, Stage, Wants};
use crate::protocol::{GroupId, MessageId, Timestamp};
use crate::store::HeldArticle;

/// Past either limit, articles go to home at once, and their files are fetched while it asks for them.
const MOST_HELD: usize = 16_384;
const MOST_HELD_BYTES: usize = 64 << 20;
/// Articles are handed in while home has less than this to collect. It takes that much in a few seconds.
const UNCOLLECTED_FILES: usize = 512;
const UNCOLLECTED_BYTES: usize = 64 << 20;
const HANDED_IN_AT_ONCE: usize = 256;

type Place = (Priority, u64);

#[derive(Default)]
pub(super) struct Held {
    articles: BTreeMap<Place, HeldArticle>,
    places: HashMap<MessageId, Place>,
    /// The articles that go now, with or without their files.
    hurried: HashSet<MessageId>,
    bytes: usize,
    sequence: u64,
}

impl Held {
    pub fn len(&self) -> usize {
        self.articles.len()
    }

    pub fn ids(&self) -> HashSet<MessageId> {
        self.places.keys().cloned().collect()
    }

    pub fn get(&self, id: &MessageId) -> Option<&HeldArticle> {
        self.articles.get(self.places.get(id)?)
    }

    /// The sequence number for one more article of this size, if there is room for it.
    pub fn next_sequence(&self, size: usize) -> Option<u64> {
        (self.len() < MOST_HELD && self.bytes + size <= MOST_HELD_BYTES).then_some(self.sequence + 1)
    }

    pub fn add(&mut self, article: HeldArticle, wants: &mut Wants, now: Timestamp) {
        let priority = if article.was_pushed { Priority::Pushed } else { Priority::Pulled };
        let naming = Naming { article: &article.id, group: &article.group, source: Some(&article.source) };
        article.files.iter().for_each(|file| wants.hold(file, naming, priority, now - article.since));
        (self.bytes, self.sequence) = (self.bytes + article.size, self.sequence.max(article.sequence));
        self.places.insert(article.id.clone(), (priority, article.sequence));
        self.articles.insert((priority, article.sequence), article);
    }

    pub fn remove(&mut self, id: &MessageId, wants: &mut Wants) -> Option<HeldArticle> {
        let article = self.articles.remove(&self.places.remove(id)?)?;
        self.hurried.remove(id);
        self.bytes -= article.size;
        article.files.iter().for_each(|file| wants.release(&file.id));
        Some(article)
    }

    /// Ends the wait of the articles in these groups or with these IDs. Returns whether there are any.
    pub fn hurry(&mut self, groups: &HashSet<GroupId>, ids: &HashSet<MessageId>) -> bool {
        let chosen = self.articles.values().filter(|it| groups.contains(&it.group) || ids.contains(&it.id));
        self.hurried.extend(chosen.map(|article| article.id.clone()));
        !self.hurried.is_empty()
    }

    /// The next articles that may go to home.
    pub fn ready(&self, wants: &Wants) -> Vec<&HeldArticle> {
        let (mut files, mut bytes) = (wants.uncollected().count(), wants.uncollected().sum::<usize>());
        let mut is_first = true;
        let is_ready = |article: &&HeldArticle| {
            let its_files = || article.files.iter().filter_map(|file| wants.get(&file.id));
            let at_hand = || its_files().filter(|file| file.stage == Stage::AtHand);
            let has_room = at_hand().count() == 0 || (files < UNCOLLECTED_FILES && bytes < UNCOLLECTED_BYTES);
            let is_complete = its_files().all(|file| file.stage == Stage::AtHand || file.is_given_up);
            // An article that is over a quota must not use that up ahead of those whose files we have fetched.
            let is_its_turn = is_first || !article.files.is_empty();
            let is_ready = (has_room && is_complete && is_its_turn) || self.hurried.contains(&article.id);
            if is_ready {
                files += at_hand().count();
                bytes += at_hand().map(|file| file.size).sum::<usize>();
            }
            is_first &= is_ready;
            is_ready
        };
        self.articles.values().filter(is_ready).take(HANDED_IN_AT_ONCE).collect()
    }
}
