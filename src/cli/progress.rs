//! Progress bars, which show only on a terminal.

use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

pub(super) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
pub(super) const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// A bar that counts articles, and goes away when dropped.
pub(super) fn bar(label: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:12} {bar:24} {human_pos}/{human_len} {pace}{wide_msg}");
    let style = style.expect("the template is a constant").with_key("pace", pace);
    BARS.add(
        ProgressBar::new(length)
            .with_style(style)
            .with_prefix(label.to_owned())
            .with_finish(ProgressFinish::AndClear),
    )
}

/// The rate and the time left. Before anything has moved there are none, and "0s left" would mislead.
fn pace(state: &ProgressState, out: &mut dyn Write) {
    if state.pos() > 0 {
        let _ = write!(out, "{:.0}/s, {:#} left  ", state.per_sec(), indicatif::HumanDuration(state.eta()));
    }
}
