//! Whose fault it is when a server fails at an article: by an odd reply, by silence or by hanging up.
//!
//! An article is to blame only when others get through meanwhile. This module judges by one batch, and
//! [`super::Entry::after_try`] by what happens between two tries.

/// How one command of a batch went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The server did the work.
    Through,
    /// The server failed.
    Failed,
    /// The reply shows neither success nor failure.
    Neutral,
}

/// Divides a batch: failures before the returned place are their article's fault, and later ones the server's.
///
/// `is_cut_short` tells that the server failed as a whole after these steps.
pub fn articles_fault_before(steps: &[Step], is_cut_short: bool) -> usize {
    let Some(last_through) = steps.iter().rposition(|&step| step == Step::Through) else { return 0 };
    let is_only_failure = steps.iter().filter(|&&step| step == Step::Failed).count() == 1;
    if is_only_failure && !is_cut_short { steps.len() } else { last_through }
}
