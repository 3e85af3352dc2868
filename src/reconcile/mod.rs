//! Range-based reconciliation of key-bound state (UN-RFC 0040 §4). Nothing here does I/O or reads a clock.
//!
//! Each side keeps an [`Index`]. The answering side is stateless: an [`Answer`] per request. The asking side
//! is an [`Exchange`], which yields requests, absorbs answers and reports [`Difference`]s.
//!
//! ```
//! use instep::reconcile::{Index, Item, in_process};
//!
//! let item = Item::of("profile@example", "<abc@example>".parse().unwrap());
//! let theirs: Index = [item.clone()].into_iter().collect();
//! let (differences, _cost) = in_process(&Index::default(), &theirs).unwrap();
//! assert_eq!(differences[0].theirs, Some(item.id));
//! ```

mod answer;
mod compare;
pub mod completeness;
mod division;
mod exchange;
mod index;
mod item;
mod local;
mod plan;
mod range;
mod settled;
mod summary;
pub mod wire;

pub use answer::Answer;
pub use compare::Comparison;
pub use division::Division;
pub use exchange::{Cost, Exchange, ExchangeError, Findings, Limits, RangeRequest};
pub use index::Index;
pub use item::{Difference, Item, Key};
pub use local::{in_process, run_in_process};
pub use range::{BadPrefix, Range, Scope};
pub use settled::Settled;
pub use summary::{Fingerprint, Summary};
