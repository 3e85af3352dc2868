//! The processor time of a whole repair, both sides and the JSON, beside the `negentropy` crate; and its bytes.

use instep::protocol::DAY;
use instep::repair::{DatedId, Round, Search, Timeline, respond};

use crate::fixtures::item;
use crate::in_process::{negentropy, vector};
use crate::{best_of, timed};

/// A build without optimisation only shows that this works.
const ARTICLES: usize = if cfg!(debug_assertions) { 50_000 } else { 1_000_000 };
const START: i64 = 1_800_000_000;
const WINDOW: i64 = 90 * DAY;
/// A Message-ID and its line end.
const LISTED_BYTES: usize = 45;
/// The request for the well-known document, its answer, and the HTTP headers of one round.
const HTTP_BYTES: usize = 600;

pub fn run() {
    // A stride that is prime to the window spreads neighbouring numbers, and so the differences, over all of it.
    let article = |number: usize| DatedId::of(START + number as i64 * 4_805_833 % WINDOW, &item(number).id);
    let items: Vec<_> = (0..ARTICLES).map(article).collect();
    for differences in [0, 100] {
        let sides = [&items[differences / 2..], &items[..ARTICLES - differences / 2]];
        let timelines = || sides.map(|items| items.iter().copied().collect::<Timeline>());
        let cold =
            (0..3).map(|_| timelines()).map(|fresh| timed(|| search(&fresh)).1).fold(f64::MAX, f64::min);
        let used = timelines();
        let (found, rounds, bytes) = search(&used);
        assert_eq!(found, differences);
        let cached = best_of(5, || search(&used));

        let vectors = sides.map(|items| vector(items.iter().map(|item| (item.time as u64, item.id.0))));
        assert_eq!(negentropy(&vectors), differences);
        let peer = best_of(5, || negentropy(&vectors));
        println!(
            "{ARTICLES} articles, {differences} differences, {rounds} rounds: cached {:.1} ms, {:.2} times as fast as \
             negentropy's {:.1} ms; cold {:.1} ms, {:.2} times",
            cached * 1e3,
            peer / cached,
            peer * 1e3,
            cold * 1e3,
            peer / cold
        );
        let (bytes, listing) = (bytes + rounds as usize * HTTP_BYTES, ARTICLES * LISTED_BYTES);
        println!("  {bytes} bytes, {:.2}% of a listing's {listing}", 100.0 * bytes as f64 / listing as f64);
    }
}

/// The differences, the rounds, and the bytes of JSON in both directions.
fn search([ours, theirs]: &[Timeline; 2]) -> (usize, u32, usize) {
    let (mut search, mut bytes) = (Search::since(Some(START), ours), 0);
    while let Some(message) = search.next_request(ours) {
        let request = serde_json::to_vec(&Round { target: "news:*".into(), message }).unwrap();
        let round: Round = serde_json::from_slice(&request).unwrap();
        let answer = serde_json::to_vec(&respond(theirs, &round.message).unwrap()).unwrap();
        search.absorb(ours, serde_json::from_slice(&answer).unwrap());
        bytes += request.len() + answer.len();
    }
    let found = search.finish();
    assert!(found.is_complete);
    (found.need.len() + found.have.len(), found.rounds, bytes)
}
