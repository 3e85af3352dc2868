//! Which peer is asked for a file, and how many files each may have under way. No I/O.

use crate::actors::pace::{FIRST_WINDOW, LEAST_BATCHES};
use crate::config::PeerConfig;
use crate::protocol::{GroupId, Timestamp, Wildmat};

const WINDOW_FILES: usize = 256;
/// The most peers that are dialled only to share the load of a file's source.
const MOST_SHARING: usize = 8;
/// After a failure, a peer is left alone for this long.
const PAUSE: Timestamp = 10;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Closed,
    /// The caller is to dial it.
    Needed,
    Dialling,
    Open,
}

pub(super) struct Supplier {
    name: String,
    accept: Wildmat,
    /// Whether we dial it for other work too. One that only calls us may not be reachable at all.
    is_dialled: bool,
    state: State,
    /// When it last failed, unless it has answered since.
    failed_at: Option<Timestamp>,
    /// The bytes that may be under way.
    pub window: usize,
    files: usize,
    bytes: usize,
    /// The files that it has served on this connection.
    served: usize,
}

pub(super) enum Choice {
    /// Ask the peer at this place.
    Ask(usize),
    /// A peer that has not been asked is busy or being dialled.
    Wait,
    /// Every peer that works has been asked.
    Nobody { source_may_return: bool },
}

impl Supplier {
    pub fn new(name: &str, accept: &Wildmat, is_dialled: bool) -> Self {
        let (name, accept, state) = (name.to_owned(), accept.clone(), State::Closed);
        Self {
            name,
            accept,
            is_dialled,
            state,
            failed_at: None,
            window: FIRST_WINDOW,
            files: 0,
            bytes: 0,
            served: 0,
        }
    }

    pub fn of(peer: &PeerConfig) -> Self {
        Self::new(&peer.name, &peer.accept, peer.is_pulled() || peer.is_fed())
    }

    /// Whether it is to be dialled now. It then counts as being dialled.
    pub fn take_need(&mut self) -> bool {
        let is_needed = self.state == State::Needed;
        if is_needed {
            self.state = State::Dialling;
        }
        is_needed
    }

    pub fn connected(&mut self) {
        (self.state, self.failed_at) = (State::Open, None);
    }

    /// Returns whether it was working until now.
    pub fn failed(&mut self, now: Timestamp) -> bool {
        (self.state, self.served) = (State::Closed, 0);
        self.failed_at.replace(now).is_none()
    }

    /// Notes that a download of this size has ended.
    pub fn finished(&mut self, size: usize, has_served: bool) {
        (self.files, self.bytes) = (self.files.saturating_sub(1), self.bytes.saturating_sub(size));
        self.served += usize::from(has_served);
    }

    /// Counts its connection as closed if nothing is under way on it. Returns whether it is.
    pub fn close_if_idle(&mut self) -> bool {
        if self.state == State::Open && self.files == 0 {
            (self.state, self.served) = (State::Closed, 0);
        }
        self.state == State::Closed
    }

    fn has_room(&self, size: usize) -> bool {
        let fits = self.bytes + size <= self.window && self.files < WINDOW_FILES;
        self.state == State::Open && (self.files < LEAST_BATCHES || fits)
    }

    fn need(&mut self, now: Timestamp) {
        if self.state == State::Closed && self.failed_at.is_none_or(|at| !(0..PAUSE).contains(&(now - at))) {
            self.state = State::Needed;
        }
    }
}

#[derive(Default)]
pub(super) struct Suppliers(pub Vec<Supplier>);

impl Suppliers {
    /// Picks a peer for a file, and counts the file as under way there. The source comes first, and others help
    /// once its window is full. A peer that has failed is dialled again, but no file waits for that.
    pub fn choose(
        &mut self,
        group: &GroupId,
        source: Option<&str>,
        asked: &[String],
        size: usize,
        now: Timestamp,
    ) -> Choice {
        let mut in_use = self.0.iter().filter(|peer| peer.state != State::Closed).count();
        let is_source = |peer: &Supplier| source == Some(&peer.name);
        let mut unasked: Vec<_> = (self.0.iter_mut().enumerate())
            .filter(|(_, peer)| !asked.contains(&peer.name) && peer.accept.matches(group.as_str()))
            .collect();
        unasked.sort_by_key(|(_, peer)| (!is_source(peer), peer.bytes));
        let (mut is_sharing, mut is_worth_waiting, mut source_may_return) = (false, false, false);
        for (at, peer) in unasked {
            if peer.state == State::Closed && (!is_sharing || in_use < MOST_SHARING) {
                peer.need(now);
                in_use += usize::from(peer.state != State::Closed);
            }
            // A peer that only shares the load earns its window, so that a slow one holds up few files.
            if peer.has_room(size) && (!is_sharing || peer.files < LEAST_BATCHES + peer.served) {
                (peer.files, peer.bytes) = (peer.files + 1, peer.bytes + size);
                return Choice::Ask(at);
            }
            match (is_source(peer), peer.failed_at) {
                (true, None) if peer.state != State::Open => return Choice::Wait,
                (true, None) => (is_sharing, is_worth_waiting) = (true, true),
                (true, Some(_)) => source_may_return = peer.is_dialled,
                (false, failed_at) => is_worth_waiting |= failed_at.is_none(),
            }
        }
        if is_worth_waiting { Choice::Wait } else { Choice::Nobody { source_may_return } }
    }
}
