//! Which processes stop in mid-workload, and when.

use std::ops::Range;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

const LONGEST_IN_STEPS: usize = 40;

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Node,
    EngineBySigterm,
    EngineBySigkill,
}

#[derive(Debug)]
pub struct Outage {
    pub site: &'static str,
    pub stop: Stop,
    /// Counted in steps done. It ends sooner if no scene can go on.
    pub during: Range<usize>,
}

/// Each way of stopping, once at the site that relays and once at one end of the line.
pub fn draw(steps: usize, rng: &mut StdRng) -> Vec<Outage> {
    let mut outages = Vec::new();
    for stop in [Stop::Node, Stop::EngineBySigterm, Stop::EngineBySigkill] {
        for site in ["b", ["a", "c"].choose(rng).expect("a site")] {
            let start = rng.random_range(0..steps);
            outages.push(Outage {
                site,
                stop,
                during: start..start + rng.random_range(1..=LONGEST_IN_STEPS),
            });
        }
    }
    outages
}
