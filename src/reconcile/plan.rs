//! What to ask next about a range that differs.
//!
//! The asking side may cut ranges as it likes, and the peer's count tells how far to cut. Going straight to
//! the size at which the peer lists its items settles five million items in three round trips.

use super::answer::{LISTED_UP_TO, SPLIT_BITS};

/// A range with up to this many items is settled by the next question.
const FINISH_UP_TO: u64 = 1024;
/// Larger ranges are cut so that the peer's own split leaves parts of about this size.
const PART_ITEMS: u64 = 512;
/// The mean size of pieces that the peer should list: far enough below its limit that hardly any exceeds it.
const PIECE_ITEMS: u64 = 40;
/// A whole list is cheaper than pieces once one item in this many differs.
const DENSE_ONE_IN: u64 = 40;
/// One step cuts a range into at most 2^8 parts.
const MAX_BITS: usize = 8;
/// By this round, ranges of hashed keys are small. Keys that still cluster are listed instead.
const CLUSTERED_FROM_ROUND: u32 = 5;

pub(super) enum Step {
    /// Ask for the peer's items.
    List,
    /// State 2^`bits` fingerprints of pieces that the peer will list where they differ.
    Finish { bits: usize },
    /// State 2^`bits` fingerprints of parts that the peer will split where they differ.
    Narrow { bits: usize },
}

/// Chooses the next step. The range is known to hold at least `gap` differences.
pub(super) fn step(their_count: u64, gap: u64, round: u32) -> Step {
    let bits_for =
        |size: u64| (their_count.div_ceil(size).next_power_of_two().ilog2() as usize).min(MAX_BITS);
    if their_count > FINISH_UP_TO {
        let least = if round >= CLUSTERED_FROM_ROUND { MAX_BITS } else { 0 };
        Step::Narrow { bits: bits_for(PART_ITEMS << SPLIT_BITS).max(least) }
    } else if their_count <= LISTED_UP_TO
        || gap * DENSE_ONE_IN >= their_count
        || round >= CLUSTERED_FROM_ROUND
    {
        Step::List
    } else {
        Step::Finish { bits: bits_for(PIECE_ITEMS) }
    }
}
