//! The schedule over weeks on a pretend clock.

use std::collections::HashSet;

use instep::protocol::{DAY, HOUR, MINUTE, Timestamp};
use instep::rules::{Backoff, Schedule, Trigger};
use rand::SeedableRng;
use rand::rngs::StdRng;

const START: Timestamp = 20_000 * DAY + 5 * HOUR;
const RETENTION: Timestamp = 90 * DAY;

/// A peer actor's dealings with its schedule, a minute at a time.
struct Bench {
    schedule: Schedule,
    rng: StdRng,
    now: Timestamp,
    /// How far the peer's clock is ahead of ours.
    skew: Timestamp,
    reconciliations: Vec<(Timestamp, Trigger)>,
    /// The peer's time at each pull, and the time asked from.
    pulls: Vec<(Timestamp, Timestamp)>,
}

impl Bench {
    fn new() -> Self {
        let (schedule, rng) = (Schedule::default(), StdRng::seed_from_u64(6));
        Self { schedule, rng, now: START, skew: 3 * HOUR, reconciliations: Vec::new(), pulls: Vec::new() }
    }

    fn run_for(&mut self, duration: Timestamp) {
        for _ in 0..duration / MINUTE {
            let (now, theirs) = (self.now, self.now + self.skew);
            if self.schedule.pass_due(now) {
                self.schedule.compare_clocks(theirs, now);
                if let Some(trigger) = self.schedule.reconciliation_due(now) {
                    self.reconciliations.push((now, trigger));
                    self.schedule.reconciled(now, &mut self.rng);
                }
                let from = self.schedule.pull_from(theirs, now, RETENTION);
                self.pulls.push((theirs, from));
                self.schedule.pulled(from, theirs, now, now, &mut self.rng);
            }
            self.now += MINUTE;
        }
    }

    /// Keeps only what is stored.
    fn restart_after(&mut self, downtime: Timestamp) {
        self.schedule = postcard::from_bytes(&postcard::to_stdvec(&self.schedule).unwrap()).unwrap();
        self.now += downtime;
    }

    fn last_trigger(&self) -> (Timestamp, Trigger) {
        *self.reconciliations.last().unwrap()
    }
}

#[test]
fn reconciles_once_a_day_at_a_new_time_and_pulls_about_hourly() {
    let mut bench = Bench::new();
    bench.run_for(28 * DAY + 19 * HOUR);

    assert_eq!(bench.reconciliations[0], (START, Trigger::FirstContact));
    let daily = &bench.reconciliations[1..];
    assert!(daily.iter().all(|&(_, trigger)| trigger == Trigger::Daily));
    assert_eq!(
        daily.iter().map(|(at, _)| at / DAY - START / DAY).collect::<Vec<_>>(),
        (1..=28).collect::<Vec<_>>()
    );
    assert!(daily.iter().map(|(at, _)| at % DAY / HOUR).collect::<HashSet<_>>().len() > 12);

    assert_eq!(bench.pulls[0].1, START + bench.skew - RETENTION);
    for pair in bench.pulls.windows(2) {
        let ((before, _), (at, from)) = (pair[0], pair[1]);
        assert!(at - before <= 73 * MINUTE);
        assert!(from == before - 15 * MINUTE || from == at - DAY);
    }
    assert!((28 * 20..28 * 30).contains(&bench.pulls.len()));
    assert!((27..=29).contains(&bench.pulls.iter().filter(|(at, from)| at - from == DAY).count()));
}

#[test]
fn restarts_change_no_reconciliation_time() {
    let (mut steady, mut restarted) = (Bench::new(), Bench::new());
    steady.run_for(21 * DAY);
    for _ in 0..21 * 4 {
        restarted.run_for(6 * HOUR);
        restarted.restart_after(0);
    }
    assert_eq!(steady.reconciliations, restarted.reconciliations);
}

#[test]
fn downtime_is_caught_up_once_and_the_cursor_covers_it() {
    for (downtime, trigger) in [(3 * DAY, Trigger::Daily), (8 * DAY, Trigger::LongAbsence)] {
        let mut bench = Bench::new();
        bench.run_for(2 * DAY);
        let (count, (cursor, _)) = (bench.reconciliations.len(), *bench.pulls.last().unwrap());
        bench.restart_after(downtime);
        let back = bench.now;
        bench.run_for(10 * MINUTE);

        assert_eq!(bench.reconciliations[count..], [(back, trigger)]);
        assert_eq!(bench.pulls.last().unwrap().1, cursor - 15 * MINUTE);
    }
}

#[test]
fn a_peers_clock_that_is_set_back_takes_the_cursor_with_it() {
    let mut bench = Bench::new();
    bench.run_for(3 * HOUR);
    bench.skew -= 5 * DAY;
    let (earliest_new_stamp, count) = (bench.now + bench.skew, bench.pulls.len());
    bench.run_for(2 * HOUR);

    assert!(bench.pulls[count].1 <= earliest_new_stamp);
    assert_eq!(bench.last_trigger().1, Trigger::ClockJump);
}

#[test]
fn our_clock_being_set_back_does_not_put_the_schedule_off() {
    let mut bench = Bench::new();
    bench.run_for(3 * HOUR);
    (bench.now, bench.skew) = (bench.now - 400 * DAY, bench.skew + 400 * DAY);
    let (jumped, count) = (bench.now, bench.pulls.len());
    bench.run_for(5 * HOUR);

    assert_eq!(bench.reconciliations[1..], [(jumped, Trigger::ClockJump)]);
    assert!((4..=7).contains(&(bench.pulls.len() - count)));
}

#[test]
fn a_peer_that_cannot_reconcile_is_only_pulled() {
    let mut bench = Bench::new();
    bench.schedule.pull_only = true;
    bench.run_for(3 * DAY);
    assert_eq!(bench.reconciliations, []);
    assert!((60..=90).contains(&bench.pulls.len()));
}

#[test]
fn dials_to_a_dead_peer_thin_out_to_about_one_an_hour() {
    let (mut backoff, mut rng, mut now, mut waits) =
        (Backoff::default(), StdRng::seed_from_u64(1), START, Vec::new());
    while now < START + 10 * DAY {
        backoff.failed(now, &mut rng);
        waits.push(backoff.waiting_until(now).unwrap() - now);
        now += waits.last().unwrap();
    }
    assert!(waits[0] <= 5);
    assert!(waits[10..].iter().all(|wait| (HOUR / 2..=HOUR).contains(wait)));
    assert!(waits[10..].iter().collect::<HashSet<_>>().len() > 100, "the waits are not jittered");
    assert_eq!(backoff.waiting_until(now - 30 * DAY), None, "a clock that is set back must end the wait");
}
