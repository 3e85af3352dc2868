//! Progress bars, which show only on a terminal.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

pub(super) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
pub(super) const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// A bar that counts articles, and goes away when dropped.
pub(super) fn bar(label: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{prefix:12} {bar:24} {human_pos}/{human_len} {rate}, {eta} left {wide_msg}",
    );
    let rate = |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
        write!(out, "{:.0}/s", state.per_sec()).unwrap_or_default()
    };
    let style = style.expect("the template is a constant").with_key("rate", rate);
    BARS.add(
        ProgressBar::new(length)
            .with_style(style)
            .with_prefix(label.to_owned())
            .with_finish(ProgressFinish::AndClear),
    )
}
