//! The answering side, which keeps no state between rounds.

use super::timeline::list;
use super::{Digest, FAN_OUT, Message, Span, SpanSummary, Timeline};

/// An answer holds about this many ids and summaries (some 5 MB), plus one summary per remaining range.
const PAGE: usize = 65_536;
/// A summary takes about as much room as this many ids.
const SUMMARY_SIZE: usize = 4;

/// A request whose ranges overlap so much that they cover the set several times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the ranges cover the same articles too many times")]
pub struct TooMuchWork;

/// Answers one round.
///
/// A range that does not fit the page is answered with one fingerprint. The asking side splits it like any other, so
/// clients need no code for paging.
pub fn respond(timeline: &Timeline, request: &Message) -> Result<Message, TooMuchWork> {
    let mut work = 2 * timeline.within(&Span::default()).len() + PAGE;
    let (mut ranges, mut room) = (Vec::new(), PAGE);
    for summary in &request.ranges {
        let (range, items) = (summary.range(), timeline.within(summary.range()));
        work = work.checked_sub(items.len()).ok_or(TooMuchWork)?;
        let answer = match summary {
            SpanSummary::Fingerprint { fp, .. } if Digest::parse(fp) == Some(timeline.fingerprint(items)) => {
                continue;
            }
            SpanSummary::IdList { .. } if items.len() <= room => vec![list(range.clone(), items)],
            _ if room >= FAN_OUT * (FAN_OUT + SUMMARY_SIZE) => timeline.split(range, items),
            _ => {
                vec![SpanSummary::Fingerprint {
                    range: range.clone(),
                    fp: timeline.fingerprint(items).to_string(),
                }]
            }
        };
        let size = |summary: &SpanSummary| {
            SUMMARY_SIZE + if let SpanSummary::IdList { ids, .. } = summary { ids.len() } else { 0 }
        };
        room = room.saturating_sub(answer.iter().map(size).sum());
        ranges.extend(answer);
    }
    Ok(Message { ranges })
}
