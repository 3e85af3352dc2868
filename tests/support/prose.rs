//! Seeded text that compresses about as well as what people write.

use std::sync::LazyLock;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const LINE: usize = 70;

static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut rng = StdRng::seed_from_u64(0);
    let word = |rank: usize| (0..2 + rank.ilog2() / 2).map(|_| rng.random_range('a'..='z')).collect();
    (1..=30_000).map(word).collect()
});

/// About this many bytes of made-up words in lines, with frequencies by Zipf's law.
pub fn prose(seed: u64, bytes: usize, line_end: &str) -> String {
    let (mut rng, mut text, mut line_start) = (StdRng::seed_from_u64(seed), String::new(), 0);
    while text.len() < bytes {
        text += &WORDS[(WORDS.len() as f64).powf(rng.random()) as usize - 1];
        if text.len() - line_start < LINE {
            text.push(' ');
        } else {
            text += line_end;
            line_start = text.len();
        }
    }
    text.trim_end().to_owned()
}
