//! What is published, and from that, what every engine must hold in the end.

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat};
use instep::protocol::compose::Draft;
use instep::protocol::{Article, DAY, MessageId, SecretKey, Timestamp};
use instep::reconcile::{Index, Key};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const POSTAGE: u32 = 12;

pub struct Authors {
    keys: StdRng,
    /// The groups that may yet be renewed or removed.
    lasting: Vec<Group>,
    /// Manifests that are left to expire, and when they do.
    fleeting: Vec<(Article, Timestamp)>,
}

struct Group {
    owner: SecretKey,
    serial: u64,
    manifest: Article,
}

fn signed(draft: &Draft) -> Article {
    Article::parse(draft.sign(POSTAGE)).expect("a draft is well-formed")
}

impl Group {
    fn new(owner: SecretKey, serial: u64, now: Timestamp) -> Self {
        Self { manifest: signed(&Draft::manifest(&owner, "profile", now).serial(serial)), owner, serial }
    }
}

impl Authors {
    pub fn new(seed: u64) -> Self {
        Self { keys: StdRng::seed_from_u64(!seed), lasting: Vec::new(), fleeting: Vec::new() }
    }

    /// A few new manifests, renewals and removals.
    pub fn write(&mut self, now: Timestamp, rng: &mut StdRng) -> Vec<Bytes> {
        (0..rng.random_range(1..=6)).map(|_| self.write_one(now, rng).raw().clone()).collect()
    }

    /// The state that all that was written comes to at this time.
    pub fn current(&self, now: Timestamp) -> Index {
        let unexpired =
            self.fleeting.iter().filter(|(_, expires)| now < *expires).map(|(manifest, _)| manifest);
        let mut index = Index::default();
        for manifest in self.lasting.iter().map(|group| &group.manifest).chain(unexpired) {
            index.set(Key::from(manifest.group()), Some(MessageId::clone(manifest.id())));
        }
        index
    }

    fn write_one(&mut self, now: Timestamp, rng: &mut StdRng) -> Article {
        let newcomer = SecretKey::from_seed(self.keys.random());
        let group = match rng.random_range(0..20) {
            0..2 => {
                let expires = now + rng.random_range(DAY..10 * DAY);
                let text =
                    DateTime::from_timestamp(expires, 0).unwrap().to_rfc3339_opts(SecondsFormat::Secs, true);
                let manifest =
                    signed(&Draft::manifest(&newcomer, "inbox", now).field("expires", text.into()));
                self.fleeting.push((manifest.clone(), expires));
                return manifest;
            }
            choice @ 2..12 if !self.lasting.is_empty() => {
                let group = self.lasting.swap_remove(rng.random_range(0..self.lasting.len()));
                if choice == 2 {
                    return signed(&Draft::removal(&group.owner, group.manifest.group(), now));
                }
                Group::new(group.owner, group.serial + 1, now)
            }
            _ => Group::new(newcomer, 1, now),
        };
        let manifest = group.manifest.clone();
        self.lasting.push(group);
        manifest
    }
}
