//! Signed test identities with their manifests and posts. The same seed always gives the same ones.

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::protocol::compose::Draft;
use crate::protocol::{DAY, MinRipe, Policy, SecretKey, Timestamp};

#[derive(Clone, Debug)]
pub struct Recipe {
    /// The seed for keys and dates.
    pub seed: u64,
    /// The key-bound groups that each identity gets.
    pub kinds: Vec<String>,
    pub serial: u64,
    /// Manifests are dated evenly over this many days before `now`.
    pub max_age_days: u16,
    /// The bits of each stamp.
    pub postage: u32,
    pub now: Timestamp,
}

impl Recipe {
    /// The postage that an unripened key pays under `policy`, or None if such keys are refused.
    pub fn postage_for(policy: &Policy) -> Option<u32> {
        (policy.min_ripe == MinRipe::Waived).then(|| policy.min_pow.saturating_add(6).max(12))
    }

    pub fn key(&self, identity: u64) -> SecretKey {
        SecretKey::from_seed(Sha256::digest(format!("instep sample {} {identity}", self.seed)).into())
    }

    /// The manifests of these identities, made on all processors.
    pub fn manifests(&self, identities: std::ops::Range<u64>) -> Vec<Bytes> {
        let of_identity = |identity| {
            let key = self.key(identity);
            let mut rng = StdRng::from_seed(*key.seed());
            self.kinds.iter().map(move |kind| {
                let age = rng.random_range(0..=Timestamp::from(self.max_age_days) * DAY);
                // Ages count from midnight, so that runs on the same day make identical articles.
                let date = self.now - self.now.rem_euclid(DAY) - age;
                Draft::manifest(&key, kind, date).serial(self.serial).sign(self.postage)
            })
        };
        identities.into_par_iter().flat_map_iter(of_identity).collect()
    }

    /// The manifest of the open group that [`Self::posts`] are in.
    pub fn group(&self) -> Draft {
        Draft::manifest(&self.key(0), "test.instep", self.now - self.now.rem_euclid(DAY))
    }

    /// Posts, by `authors` identities in turn.
    pub fn posts(&self, numbers: std::ops::Range<u64>, authors: u64) -> Vec<Bytes> {
        let group = self.group().group().clone();
        let post = |number| {
            Draft::post(&self.key(number % authors.max(1)), &group, self.now, &format!("Test post {number}."))
                .sign(self.postage)
        };
        numbers.into_par_iter().map(post).collect()
    }
}
