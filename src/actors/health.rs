//! The health actor, which knows whether home answers, stores what it is given, and shows what it holds.

use std::time::Instant;

use tokio::sync::watch;

use super::failure::Failure;
use super::peer::Peers;
use super::supervisor::{Actor, Address, Mailbox, Supervisor};
use crate::home::HomeError;
use crate::protocol::{MINUTE, Timestamp};
use crate::runtime::Clock;

/// The three things that home must do. Each counts as failing until it has succeeded again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Duty {
    Answering,
    Storing,
    Showing,
}

/// The messages of the health actor: what others have seen of home.
pub(super) enum Observation {
    Failed(HomeError),
    Succeeded(Duty),
    /// A check of the index against home, which began at this moment, has ended well.
    IndexChecked(Instant),
    /// Home has accepted an article that its own feed should bring.
    FeedShouldOffer,
    FeedOffered,
}

/// How home is doing.
#[derive(Clone, Default)]
pub struct Condition {
    errors: [Option<String>; 3],
    pub(super) last_stored: Option<Timestamp>,
    pub(super) index_checked: Option<Instant>,
    /// What has been seen of its own feed.
    pub feed: FeedEvidence,
}

/// What has been seen of home's own feed to the listener.
#[derive(Clone, Copy, Default)]
pub struct FeedEvidence {
    /// When it last offered anything.
    pub last_offer: Option<Timestamp>,
    /// When home accepted the first article that it has yet to offer.
    pub owed_since: Option<Timestamp>,
}

impl Condition {
    /// Why home is failing, if it is.
    pub fn error(&self) -> Option<String> {
        self.errors.iter().flatten().next().cloned()
    }

    /// Whether the index has been checked against home, and home is serving.
    pub fn is_ready(&self) -> bool {
        self.index_checked.is_some() && self.error().is_none()
    }

    /// Returns whether home stores or shows articles again after failing to.
    fn apply(&mut self, observation: Observation, now: Timestamp) -> bool {
        match observation {
            Observation::Failed(error) => {
                let duty = match error {
                    HomeError::Storing(_) => Duty::Storing,
                    HomeError::Showing(_) => Duty::Showing,
                    _ => Duty::Answering,
                };
                if self.errors[duty as usize].replace(error.to_string()).is_none() {
                    tracing::warn!("{error}; work waits until that is mended");
                }
            }
            Observation::Succeeded(duty) => {
                if duty == Duty::Storing {
                    self.last_stored = Some(now);
                }
                let was_failing = self.errors[duty as usize].take().is_some();
                if was_failing && self.error().is_none() {
                    tracing::info!("home is serving again");
                }
                return was_failing && duty != Duty::Answering;
            }
            Observation::IndexChecked(began) => self.index_checked = Some(began),
            // A feed that was here just now may have brought the article before we heard of it.
            Observation::FeedShouldOffer if self.feed.last_offer.is_some_and(|at| now - at <= MINUTE) => {}
            Observation::FeedShouldOffer => _ = self.feed.owed_since.get_or_insert(now),
            Observation::FeedOffered => self.feed = FeedEvidence { last_offer: Some(now), owed_since: None },
        }
        false
    }
}

struct HealthActor {
    condition: watch::Sender<Condition>,
    peers: Peers,
}

impl Actor for HealthActor {}

#[derive(Clone)]
pub struct Health {
    clock: Clock,
    actor: Address<HealthActor>,
    condition: watch::Receiver<Condition>,
}

impl Health {
    pub(super) fn start(supervisor: &Supervisor, clock: Clock, peers: Peers) -> Self {
        let (publisher, condition) = watch::channel(Condition::default());
        let actor = supervisor.start("health", Mailbox::new(), move || {
            publisher.send_replace(Condition::default());
            HealthActor { condition: publisher.clone(), peers: peers.clone() }
        });
        Self { clock, actor, condition }
    }

    /// The latest snapshot. Drop it before waiting for anything.
    pub fn condition(&self) -> watch::Ref<'_, Condition> {
        self.condition.borrow()
    }

    pub(super) async fn note(&self, observation: Observation) {
        let now = self.clock.now();
        let noted = self.actor.ask(async move |actor| {
            let mut has_recovered = false;
            actor.condition.send_modify(|condition| has_recovered = condition.apply(observation, now));
            if has_recovered {
                actor.peers.home_is_back();
            }
        });
        // An observation that is lost in a restart is soon made again.
        let _ = noted.await;
    }

    /// Notes a failure, if home is to blame for it.
    pub(super) async fn note_failure(&self, failure: Option<&Failure>) {
        if let Some(Failure::Home(error)) = failure {
            self.note(Observation::Failed(error.clone())).await;
        }
    }
}
