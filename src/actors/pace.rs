//! How much may be under way on one link, from its round trip and the rate that it has shown. No I/O.
//!
//! While the window is the limit, what it lets through doubles it. Once the link or the other side is, it settles at
//! about twice what keeps them busy.

use std::time::{Duration, Instant};

/// A batch takes two round trips, and as many again leave room to find out that the link can do more.
const ROUND_TRIPS: u32 = 4;
/// The time that checking and storing a batch may take at both ends without leaving the link idle.
const PROCESSING: Duration = Duration::from_millis(100);
pub(super) const FIRST_WINDOW: usize = 1 << 20;
const LEAST_WINDOW: usize = 256 << 10;
/// Even the largest batches go two at a time, so that the link is not idle between them.
pub(super) const LEAST_BATCHES: usize = 2;
/// Batches that have turned out empty take no room in the window, and must not pile up.
const MOST_BATCHES: usize = 64;

const BATCHES_IN_WINDOW: usize = 8;
const LARGEST_BATCH: usize = 256 << 10;
const LEAST_BATCH: usize = 16 << 10;
const MOST_ARTICLES: usize = 256;
/// The commands and replies that go with an article.
const COMMAND_BYTES: usize = 128;
const FIRST_MEAN_SIZE: usize = 2048;

/// A number of articles or files, and their bytes together.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub count: usize,
    pub bytes: usize,
}

impl Load {
    fn on_the_wire(self) -> usize {
        self.bytes + self.count * COMMAND_BYTES
    }
}

/// One batch under way.
pub(super) struct Flight {
    load: Load,
    is_estimate: bool,
    began: Instant,
    delivered_before: usize,
}

pub(super) struct Pace {
    pub round_trip: Duration,
    mean_size: usize,
    batches: usize,
    under_way: usize,
    delivered: usize,
    /// The largest window that a batch has called for, in the last round and in this one.
    windows: [usize; 2],
    /// A round ends with the first batch that began after this many bytes had been delivered.
    round_began_at: usize,
    /// Whether there was enough to do in this round to show what the link can do.
    was_busy: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            round_trip: Duration::ZERO,
            mean_size: FIRST_MEAN_SIZE,
            batches: 0,
            under_way: 0,
            delivered: 0,
            windows: [FIRST_WINDOW, 0],
            round_began_at: 0,
            was_busy: false,
        }
    }
}

impl Pace {
    /// The bytes that may be under way.
    pub fn window(&self) -> usize {
        self.windows.into_iter().fold(LEAST_WINDOW, usize::max)
    }

    pub fn batches(&self) -> usize {
        self.batches
    }

    pub fn has_room(&self) -> bool {
        self.batches < LEAST_BATCHES || (self.under_way < self.window() && self.batches < MOST_BATCHES)
    }

    /// As many articles of the recent size as come to `bytes`, and at least one.
    pub fn load_of(&self, bytes: usize) -> Load {
        self.load_with((bytes / (self.mean_size + COMMAND_BYTES)).max(1))
    }

    /// What the next batch should have, if no more than `most` articles wait.
    pub fn next_batch(&self, most: usize) -> Load {
        let fitting = self.load_of((self.window() / BATCHES_IN_WINDOW).min(LARGEST_BATCH));
        self.load_with(fitting.count.min(most).min(MOST_ARTICLES))
    }

    /// A batch for when the memory is spent.
    pub fn least_batch(&self, most: usize) -> Load {
        self.load_with(self.load_of(LEAST_BATCH).count.min(most))
    }

    fn load_with(&self, count: usize) -> Load {
        Load { count, bytes: count * self.mean_size }
    }

    pub fn begin(&mut self, estimate: Load, now: Instant) -> Flight {
        (self.batches, self.under_way) = (self.batches + 1, self.under_way + estimate.on_the_wire());
        self.was_busy |= self.under_way >= self.window() / 2;
        Flight { load: estimate, is_estimate: true, began: now, delivered_before: self.delivered }
    }

    /// Replaces the batch's estimate with what it has turned out to hold.
    pub fn correct(&mut self, flight: &mut Flight, load: Load) {
        self.under_way = self.under_way - flight.load.on_the_wire() + load.on_the_wire();
        (flight.load, flight.is_estimate) = (load, false);
        if let Some(mean) = load.bytes.checked_div(load.count) {
            // Too low a guess costs more than too high a one, so the mean rises at once and falls by halves.
            self.mean_size = mean.max(mean.midpoint(self.mean_size));
        }
    }

    /// Ends a batch. One that has not been corrected has carried nothing.
    pub fn end(&mut self, flight: &Flight, now: Instant) {
        (self.batches, self.under_way) = (self.batches - 1, self.under_way - flight.load.on_the_wire());
        if flight.is_estimate || flight.load.count == 0 {
            return;
        }
        self.delivered += flight.load.on_the_wire();
        let covered = self.round_trip * ROUND_TRIPS + PROCESSING;
        let scale = covered.div_duration_f64((now - flight.began).max(covered / (2 * ROUND_TRIPS)));
        let [last, this] = &mut self.windows;
        *this = (*this).max(((self.delivered - flight.delivered_before) as f64 * scale) as usize);
        if flight.delivered_before > self.round_began_at {
            *last = if std::mem::take(&mut self.was_busy) { *this } else { (*this).max(*last) };
            (*this, self.round_began_at) = (0, self.delivered);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Sends articles of `size` for two minutes over a link on which a batch takes two round trips. Returns the share
    /// of the link that was used, and the seconds that the last batch took.
    fn simulate(pace: &mut Pace, rate: f64, size: usize) -> (f64, f64) {
        let start = Instant::now();
        let (mut now, mut free_at, mut flights, mut sent, mut took) = (start, start, VecDeque::new(), 0, 0.0);
        while (now - start).as_secs() < 120 {
            while pace.has_room() {
                let Load { count, .. } = pace.next_batch(usize::MAX);
                let (mut flight, load) =
                    (pace.begin(Load::default(), now), Load { count, bytes: count * size });
                pace.correct(&mut flight, load);
                let sending = Duration::from_secs_f64(load.on_the_wire() as f64 / rate);
                free_at = free_at.max(now + pace.round_trip) + sending;
                flights.push_back((free_at + pace.round_trip, flight));
            }
            let (ends, flight) = flights.pop_front().unwrap();
            (now, sent, took) = (ends, sent + flight.load.on_the_wire(), (ends - flight.began).as_secs_f64());
            pace.end(&flight, now);
        }
        (sent as f64 / rate / (now - start).as_secs_f64(), took)
    }

    #[test]
    fn any_link_is_filled_and_its_queue_stays_short() {
        for (millis, rate) in [(1, 1e8), (100, 12.5e6), (500, 1e6), (2000, 3e5), (500, 4e4)] {
            for size in [500, 2000, 50_000] {
                let mut pace = Pace { round_trip: Duration::from_millis(millis), ..Pace::default() };
                let (share, took) = simulate(&mut pace, rate, size);
                let longest = (8e-3 * millis as f64 + 0.2).max(1.5 * LEAST_WINDOW as f64 / rate);
                assert!(share > 0.9 && took < longest, "{millis} ms, {rate}, {size}: {share}, {took} s");
            }
        }
    }

    #[test]
    fn the_window_shrinks_with_the_rate_but_not_for_lack_of_work() {
        let mut pace = Pace { round_trip: Duration::from_millis(100), ..Pace::default() };
        simulate(&mut pace, 1e7, 2000);
        let (mut pace, wide) = (Pace { batches: 0, under_way: 0, ..pace }, pace.window());
        for _ in 0..100 {
            let (load, now) = (Load { count: 1, bytes: 2000 }, Instant::now());
            let mut flight = pace.begin(load, now);
            pace.correct(&mut flight, load);
            pace.end(&flight, now + Duration::from_millis(200));
        }
        assert!(pace.window() > wide / 10 * 9, "{} after {wide}", pace.window());

        simulate(&mut pace, 1e6, 2000);
        assert!(pace.window() < wide / 5, "{} after {wide}", pace.window());
    }
}
