//! The answering side, which keeps no state between rounds.

use super::timeline::list;
use super::{Claim, Digest, FAN_OUT, Message, Span, Timeline};

/// An answer has about this many ids and claims at most, and then one for each claim left: some 5 MB.
const PAGE: usize = 65_536;
/// A claim takes about as much room as this many ids.
const CLAIM_SIZE: usize = 4;

/// A request whose ranges overlap so much that they cover the set several times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the ranges cover the same articles too many times")]
pub struct TooMuchWork;

/// Answers one round.
///
/// What does not fit the page is answered with one fingerprint for its range. The asking side then splits that
/// range like any other, so every client pages without knowing of it.
pub fn respond(timeline: &Timeline, request: &Message) -> Result<Message, TooMuchWork> {
    let mut work = 2 * timeline.within(&Span::default()).len() + PAGE;
    let (mut ranges, mut room) = (Vec::new(), PAGE);
    for claim in &request.ranges {
        let (range, items) = (claim.range(), timeline.within(claim.range()));
        work = work.checked_sub(items.len()).ok_or(TooMuchWork)?;
        let answer = match claim {
            Claim::Fingerprint { fp, .. } if Digest::parse(fp) == Some(timeline.fingerprint(items)) => {
                continue;
            }
            Claim::IdList { .. } if items.len() <= room => vec![list(range.clone(), items)],
            _ if room >= FAN_OUT * (FAN_OUT + CLAIM_SIZE) => timeline.split(range, items),
            _ => {
                vec![Claim::Fingerprint { range: range.clone(), fp: timeline.fingerprint(items).to_string() }]
            }
        };
        let size =
            |claim: &Claim| CLAIM_SIZE + if let Claim::IdList { ids, .. } = claim { ids.len() } else { 0 };
        room = room.saturating_sub(answer.iter().map(size).sum());
        ranges.extend(answer);
    }
    Ok(Message { ranges })
}
