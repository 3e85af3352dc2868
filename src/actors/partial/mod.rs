//! A partial node (UN-RFC 0040 §8): which groups outside its ranges it keeps, and how it looks them up.
//!
//! A full node runs none of this.

mod kept;
mod lookup;

pub(super) use kept::Kept;
pub(crate) use lookup::Partial;
