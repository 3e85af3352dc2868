//! What became of a batch of commands, and who is to blame for those that failed.

use super::NntpError;
use crate::protocol::Refusal;
use crate::rules::Reason;
use crate::rules::blame::{Step, articles_fault_before};

/// Why one command has no usable reply although the server is there.
#[derive(Clone, Debug)]
pub enum Lost {
    /// The reply exceeded this size limit.
    TooLarge(usize),
    /// The server hung up, timed out, or gave a reply that says nothing about the article.
    Failed(NntpError),
    /// The command failed while others succeeded, so its article is to blame.
    ArticleAtFault(NntpError),
    /// The replies were out of step with the commands.
    OutOfStep,
}

pub struct Answers<T> {
    /// The outcomes in command order. Only a `failure` or a lack of memory cuts the list short.
    pub outcomes: Vec<Result<T, Lost>>,
    /// Why the remaining commands have no outcome.
    pub failure: Option<NntpError>,
}

impl<T> Answers<T> {
    /// All outcomes, or the first reason why one is lacking.
    pub fn complete(self) -> Result<Vec<T>, NntpError> {
        let outcomes = self.outcomes.into_iter().map(|outcome| outcome.map_err(NntpError::from));
        outcomes.chain(self.failure.map(Err)).collect()
    }

    /// The last error that is blamed on the server.
    pub fn servers_error(&self) -> Option<NntpError> {
        self.outcomes.iter().rev().find_map(|outcome| match outcome {
            Err(Lost::Failed(error)) => Some(error.clone()),
            _ => None,
        })
    }

    /// Blames each failure on its article. Call it when a later command has succeeded.
    pub fn blame_all_articles(&mut self) {
        self.blame_articles_before(self.outcomes.len());
    }

    /// Interprets each reply. A lost login ends the batch.
    pub(super) fn read<U>(self, mut read: impl FnMut(T) -> Result<U, NntpError>) -> Answers<U> {
        let mut outcomes = Vec::with_capacity(self.outcomes.len());
        for outcome in self.outcomes {
            match outcome.map(&mut read) {
                Ok(Err(NntpError::LoginLost)) => {
                    return Answers { outcomes, failure: Some(NntpError::LoginLost) };
                }
                outcome => outcomes.push(outcome.and_then(|read| read.map_err(Lost::Failed))),
            }
        }
        Answers { outcomes, failure: self.failure }
    }

    /// Blames failures on their articles where the rest of the batch shows that the server works.
    pub(super) fn with_blame(mut self, step: impl Fn(&T) -> Step) -> Self {
        let step = |outcome: &Result<T, Lost>| match outcome {
            Ok(answer) => step(answer),
            Err(Lost::Failed(_)) => Step::Failed,
            Err(_) => Step::Neutral,
        };
        let steps: Vec<_> = self.outcomes.iter().map(step).collect();
        self.blame_articles_before(articles_fault_before(&steps, self.failure.is_some()));
        self
    }

    fn blame_articles_before(&mut self, end: usize) {
        for outcome in &mut self.outcomes[..end] {
            if let Err(Lost::Failed(error)) = outcome {
                *outcome = Err(Lost::ArticleAtFault(error.clone()));
            }
        }
    }
}

impl Lost {
    /// The reason for the ledger. `servers_failure` is used if the server is to blame.
    pub fn reason(&self, servers_failure: Reason) -> Reason {
        match self {
            Self::TooLarge(_) => Refusal::Size.into(),
            Self::Failed(_) => servers_failure,
            Self::ArticleAtFault(_) => Reason::SetAside,
            Self::OutOfStep => Reason::Deferred,
        }
    }
}

impl From<Lost> for NntpError {
    fn from(lost: Lost) -> Self {
        match lost {
            Lost::TooLarge(limit) => Self::TooLarge(limit),
            Lost::Failed(error) | Lost::ArticleAtFault(error) => error,
            Lost::OutOfStep => Self::Malformed("another article than the one asked for".into()),
        }
    }
}
