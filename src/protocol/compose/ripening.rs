//! Drafts by keys with real chains of ripening.

use super::Draft;
use super::body::Body;
use crate::protocol::ripening::{Chain, RIPE};
use crate::protocol::{GroupId, SecretKey, Timestamp, vdf};

/// Proof that time has been spent on a key (UN-RFC 0025 §3).
#[derive(Clone, Debug)]
pub struct Ripening(Chain);

impl Ripening {
    /// Computes segments with these iteration counts. Reaching level 0 takes minutes.
    pub fn prove(key: &SecretKey, segments: &[u64]) -> Self {
        Self(vdf::prove(&key.public(), segments))
    }
}

impl Draft {
    /// The `ripe@` manifest that publishes `ripening` and claims its end.
    pub fn ripe(owner: &SecretKey, ripening: &Ripening, date: Timestamp) -> Self {
        let group = GroupId::with_any_name(RIPE, &owner.public());
        let body = Body::manifest_with_chain(&owner.public(), &ripening.0, date);
        Self::control("manifest", owner, &group, date, body).ripened(ripening)
    }

    /// Claims the end of the author's chain in a `Key-Ripening` header.
    pub fn ripened(self, ripening: &Ripening) -> Self {
        match ripening.0.points().last() {
            Some(end) => self.header("Key-Ripening", end),
            None => self,
        }
    }
}
