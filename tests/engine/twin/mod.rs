//! One seeded workload through two networks of real servers: one peers natively, the other through instep.
//!
//!     INSTEP_TWIN_SEEDS=1-10 scripts/test --test engine twin

mod inn;
mod unseenet;

use std::env;

/// The seeds in `INSTEP_TWIN_SEEDS`, written like `1`, `1-10` or `3,7`. The default is seed 1.
fn seeds() -> Vec<u64> {
    let text = env::var("INSTEP_TWIN_SEEDS").unwrap_or_else(|_| "1".to_owned());
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        match (first.trim().parse::<u64>(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last => first..=last,
            _ => panic!("INSTEP_TWIN_SEEDS is {text:?}; write it like 1, 1-10 or 3,7"),
        }
    };
    text.split(',').flat_map(range).collect()
}
