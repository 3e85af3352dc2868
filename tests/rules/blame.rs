//! Whose fault a failure is.

use instep::rules::blame::*;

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
