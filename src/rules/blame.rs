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

#[cfg(test)]
mod tests {
    use super::*;

    /// Turns each `x` that is its article's fault into `A`, and the others into `S` for the server.
    fn blamed(batch: &str, is_cut_short: bool) -> String {
        let step = |sign| match sign {
            '+' => Step::Through,
            'x' => Step::Failed,
            _ => Step::Neutral,
        };
        let before = articles_fault_before(&batch.chars().map(step).collect::<Vec<_>>(), is_cut_short);
        let sign = |(at, sign)| match sign {
            'x' if at < before => 'A',
            'x' => 'S',
            other => other,
        };
        batch.chars().enumerate().map(sign).collect()
    }

    #[test]
    fn an_article_is_to_blame_only_when_others_get_through() {
        for (batch, expected) in [
            ("x", "S"),
            ("xxx", "SSS"),
            ("x.x.", "S.S."),
            ("+x+", "+A+"),
            ("xx+", "AA+"),
            ("++x", "++A"),
            ("++xx", "++SS"),
            ("x+x", "A+S"),
        ] {
            assert_eq!(blamed(batch, false), expected);
        }
        assert_eq!(blamed("++x", true), "++S");
    }
}
