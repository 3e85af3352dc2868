//! Random numbers that a seed replays.

use std::cell::RefCell;
use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

thread_local! {
    /// Each test runs on a thread of its own, so its draws do not depend on the other tests.
    static CHANCE: RefCell<StdRng> = RefCell::new(StdRng::seed_from_u64(seed()));
}

/// `INSTEP_SEED`, or else 1. It is printed, and the output of a test is shown when that fails.
pub fn seed() -> u64 {
    let seed = std::env::var("INSTEP_SEED").map_or(1, |seed| seed.parse().expect("INSTEP_SEED is a number"));
    println!("replay with INSTEP_SEED={seed}");
    seed
}

/// The test's next random number.
pub fn draw(range: Range<u64>) -> u64 {
    CHANCE.with_borrow_mut(|rng| rng.random_range(range))
}
