//! Whether home works: whether it answers, stores what it is given, and shows what it holds.

use parking_lot::Mutex;

use crate::home::HomeError;
use crate::protocol::Timestamp;

/// The three things that home must do. Each is failing until it has succeeded again.
#[derive(Clone, Copy)]
pub(super) enum Duty {
    Answering,
    Storing,
    Showing,
}

#[derive(Default)]
pub(super) struct HomeHealth(Mutex<State>);

#[derive(Default)]
struct State {
    errors: [Option<String>; 3],
    last_stored: Option<Timestamp>,
}

impl HomeHealth {
    /// Why home is failing, if it is.
    pub fn error(&self) -> Option<String> {
        self.0.lock().errors.iter().flatten().next().cloned()
    }

    /// When home was last seen to store an article.
    pub fn last_stored(&self) -> Option<Timestamp> {
        self.0.lock().last_stored
    }

    /// Logs the first of a run of failures.
    pub fn failed(&self, duty: Duty, error: &HomeError) {
        if self.0.lock().errors[duty as usize].replace(error.to_string()).is_none() {
            tracing::warn!("{error}; work waits until that is mended");
        }
    }

    /// Returns whether that ends a run of failures.
    pub fn succeeded(&self, duty: Duty, now: Timestamp) -> bool {
        let mut state = self.0.lock();
        if matches!(duty, Duty::Storing) {
            state.last_stored = Some(now);
        }
        let was_failing = state.errors[duty as usize].take().is_some();
        if was_failing && state.errors.iter().all(Option::is_none) {
            tracing::info!("home is serving again");
        }
        was_failing
    }
}
