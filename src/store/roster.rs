//! Which stored state belongs to which peer. A peer keeps its slot when it is renamed or moves.

use serde::{Deserialize, Serialize};

use super::{Direction, Ledger, Store, StoreError, decode, encode};
use crate::protocol::{DAY, Timestamp};

pub(super) const TREE: &str = "roster";
/// The state of a removed peer is kept this long, in case the removal was a mistake.
const GRACE: Timestamp = 7 * DAY;

/// The name under which one peer's ledgers and records are stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slot(pub(super) String);

impl Slot {
    /// The store key of the peer's schedule and last results.
    pub fn record_name(&self) -> String {
        format!("peer/{}", self.0)
    }

    /// The store key of the `groups` with which the peer was last configured.
    pub fn groups_name(&self) -> String {
        format!("groups/{}", self.0)
    }

    /// The store key of home's completeness against the peer.
    pub fn completeness_name(&self) -> String {
        format!("completeness/{}", self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub key: Option<String>,
    pub address: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Member {
    slot: Slot,
    identity: Identity,
    /// When the peer was first missing from the configuration.
    removed_at: Option<Timestamp>,
}

/// The peers that have state in the store.
pub struct Roster {
    store: Store,
    tree: sled::Tree,
}

impl Roster {
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        Ok(Self { store: store.clone(), tree: store.tree(TREE)? })
    }

    /// Records the configured peers and returns their slots. Warns of removed peers that have a backlog.
    pub fn assign_slots(&self, peers: &[Identity], now: Timestamp) -> Result<Vec<Slot>, StoreError> {
        let known = self.members()?;
        let places = recognise(peers, &known.iter().map(|member| &member.identity).collect::<Vec<_>>());
        let mut slots = Vec::new();
        for (identity, place) in peers.iter().zip(&places) {
            let before = place.map(|place| &known[place]);
            let slot =
                before.map_or_else(|| self.free_slot(&identity.name), |member| Ok(member.slot.clone()))?;
            if let Some(old) = before.map(|member| &member.identity.name).filter(|old| **old != identity.name)
            {
                tracing::info!(
                    peer = identity.name,
                    "this is the peer that was named {old:?}; its backlog follows it"
                );
            }
            let member = Member { slot: slot.clone(), identity: identity.clone(), removed_at: None };
            if before != Some(&member) {
                self.put(&member)?;
            }
            slots.push(slot);
        }
        for member in known.iter().filter(|member| !slots.contains(&member.slot)) {
            let offers = self.backlog(member)?;
            if offers > 0 {
                tracing::warn!(
                    peer = member.identity.name,
                    offers,
                    "the peer has been removed, and the offers that wait for it are dropped unless it is added \
                     again within {} days",
                    GRACE / DAY
                );
            }
            if member.removed_at.is_none() {
                self.put(&Member { removed_at: Some(now), ..member.clone() })?;
            }
        }
        Ok(slots)
    }

    /// Deletes the state of the peers that were removed long enough before `now`.
    pub fn forget_removed(&self, now: Timestamp) -> Result<(), StoreError> {
        for member in self.members()? {
            if member.removed_at.is_some_and(|at| now - at > GRACE) {
                let offers = self.backlog(&member)?;
                tracing::warn!(
                    peer = member.identity.name,
                    offers,
                    "dropping what was kept for a removed peer"
                );
                for direction in [Direction::In, Direction::Out] {
                    Ledger::open(&self.store, &member.slot, direction)?.revise(|_| None)?;
                }
                self.store.remove(&member.slot.record_name())?;
                self.store.remove(&member.slot.completeness_name())?;
                self.store.remove(&member.slot.groups_name())?;
                // The slot is freed last, so that a crash leaves no state for a new peer to inherit.
                self.store.write(|| Ok(self.tree.remove(&member.slot.0)?))?;
            }
        }
        Ok(())
    }

    /// Adds a peer of which only the name is known, unless its slot exists.
    pub(super) fn enter(&self, name: &str) -> Result<(), StoreError> {
        let (slot, identity) = (Slot(name.into()), Identity { name: name.into(), ..Identity::default() });
        if self.is_taken(&slot)? { Ok(()) } else { self.put(&Member { slot, identity, removed_at: None }) }
    }

    fn backlog(&self, member: &Member) -> Result<u64, StoreError> {
        Ok(Ledger::open(&self.store, &member.slot, Direction::Out)?.totals().backlog())
    }

    fn members(&self) -> Result<Vec<Member>, StoreError> {
        self.store.guarded(|| self.tree.iter().values().map(|member| decode(&member?)).collect())
    }

    fn put(&self, member: &Member) -> Result<(), StoreError> {
        self.store.write(|| Ok(self.tree.insert(&member.slot.0, encode(member)).map(drop)?))
    }

    fn is_taken(&self, slot: &Slot) -> Result<bool, StoreError> {
        self.store.guarded(|| Ok(self.tree.contains_key(&slot.0)?))
    }

    fn free_slot(&self, name: &str) -> Result<Slot, StoreError> {
        let mut slot = Slot(name.into());
        while self.is_taken(&slot)? {
            slot.0.push('+');
        }
        Ok(slot)
    }
}

/// Finds each peer's index in `known`. The most reliable matches are tried first.
fn recognise(peers: &[Identity], known: &[&Identity]) -> Vec<Option<usize>> {
    let signs: [fn(&Identity, &Identity) -> bool; 5] = [
        |a, b| a.key.is_some() && a.key == b.key,
        |a, b| a.name == b.name && a.address == b.address,
        // Different keys mean another server at the old address.
        |a, b| a.address == b.address && (a.key.is_none() || b.key.is_none()),
        |a, b| a.name == b.name,
        // Format 1 stored only names, so a peer renamed at the upgrade matches nothing else.
        |_, known| known.address.is_empty(),
    ];
    let mut places = vec![None; peers.len()];
    for is_same in signs {
        for (at, peer) in peers.iter().enumerate() {
            let is_match = |&place: &usize| is_same(peer, known[place]) && !places.contains(&Some(place));
            places[at] = places[at].or_else(|| (0..known.len()).find(is_match));
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::MessageId;
    use crate::rules::Entry;

    /// Reads peers that are written as `name address` or `name address key`, with commas between them.
    fn peers(text: &str) -> Vec<Identity> {
        let peer = |text: &str| {
            let mut words = text.split_whitespace().map(str::to_owned);
            Identity {
                name: words.next().unwrap(),
                address: words.next().unwrap_or_default(),
                key: words.next(),
            }
        };
        text.split(',').map(peer).collect()
    }

    #[test]
    fn a_peer_is_known_by_its_key_then_its_address_then_its_name() {
        for (before, after, places) in [
            ("bob x k", "robert y k", vec![Some(0)]),
            ("bob x", "robert x", vec![Some(0)]),
            ("bob, carol", "carol y, robert x", vec![Some(1), Some(0)]),
            ("bob x k", "bob y l", vec![Some(0)]),
            ("bob x k", "carol x l", vec![None]),
            ("bob x, carol y", "bob y, carol x", vec![Some(1), Some(0)]),
            ("bob x", "bob y, old-bob x", vec![None, Some(0)]),
            ("bob x", "carol x, bob x", vec![None, Some(0)]),
        ] {
            let known = peers(before);
            assert_eq!(
                recognise(&peers(after), &known.iter().collect::<Vec<_>>()),
                places,
                "{before} -> {after}"
            );
        }
    }

    #[test]
    fn a_removed_peers_backlog_is_kept_for_a_week_and_no_other_peer_inherits_it() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path()).unwrap();
        let roster = Roster::open(&store).unwrap();
        let ledgers = |text| {
            let slots = roster.assign_slots(&peers(text), 0).unwrap();
            slots.iter().map(|slot| Ledger::open(&store, slot, Direction::Out).unwrap()).collect::<Vec<_>>()
        };
        let backlogs =
            |text| ledgers(text).iter().map(|ledger| ledger.totals().backlog()).collect::<Vec<_>>();
        let id = MessageId::from_packed([1; 20]);
        ledgers("bob x")[0].update([(id, ())], |_, id, ()| Some(Entry::queued(id, 0, 0))).unwrap();

        assert_eq!(backlogs("robert x, bob y"), [1, 0]);
        for (days, left) in [(7, 1), (8, 0)] {
            assert_eq!(backlogs("bob y"), [0]);
            roster.forget_removed(days * DAY).unwrap();
            assert_eq!(backlogs("robert x, bob y"), [left, 0]);
        }
    }
}
