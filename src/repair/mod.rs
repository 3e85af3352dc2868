//! Range reconciliation of all articles by date, which finds those that a `NEWNEWS` cursor has passed.
//!
//! The design and the messages are Freedback's (its ADR 0017, protocol `freedback/1`). Nothing here does I/O or
//! reads a clock. Unlike [`crate::reconcile`], a fingerprint hashes its whole range, ranges are cut at items
//! rather than at keys, and an item has no versions; so the two share no code.
//!
//! ```
//! use instep::repair::{DatedId, Search, Timeline, respond};
//!
//! let post = DatedId::of(1_800_000_000, &"<abc@example>".parse().unwrap());
//! let (ours, theirs) = (Timeline::default(), Timeline::from_iter([post]));
//! let mut search = Search::since(None, &ours);
//! while let Some(request) = search.next_request(&ours) {
//!     search.absorb(&ours, respond(&theirs, &request).unwrap());
//! }
//! assert_eq!(search.finish().need, [post.id]);
//! ```

mod message;
mod respond;
mod search;
mod timeline;

pub use message::{Bound, Digest, Message, Round, Span, SpanSummary};
pub use respond::{TooMuchWork, respond};
pub use search::{Found, Search};
pub use timeline::{DatedId, Timeline};

/// A range with at most this many items is listed, and a larger one is split into this many parts.
const FAN_OUT: usize = 16;
