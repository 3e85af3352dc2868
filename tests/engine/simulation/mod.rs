//! Whole engines in one process, on a pretend clock, through weeks of partitions, restarts and renewals.
//!
//! The seed decides the network and the events, but not how the engines' work interleaves.
//! `INSTEP_SEED` picks another run, and `INSTEP_SIMULATION_WEEKS` asks for a long one.

mod authors;
mod member;
mod network;

use instep::protocol::{DAY, HOUR, MINUTE, Timestamp};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::authors::Authors;
use self::network::Network;

/// An hour for back-offs to end, and up to two days for each pair's daily reconciliation.
const TIME_TO_HEAL: Timestamp = 2 * DAY + HOUR;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn engines_converge_after_healing() {
    let seed = crate::support::seed();
    let (weeks, most_engines) = setting("INSTEP_SIMULATION_WEEKS").map_or((2, 7), |weeks| (weeks, 20));
    let mut rng = StdRng::seed_from_u64(seed);
    let engines = rng.random_range(5..=most_engines);
    println!("{engines} engines, {weeks} weeks");

    actix_rt::System::new().block_on(async {
        let (mut network, mut authors) = (Network::start(engines, &mut rng).await, Authors::new(seed));
        let end = network.now() + weeks.cast_signed() * 7 * DAY;
        while network.now() < end {
            let articles = authors.write(network.now(), &mut rng);
            network.publish(articles, &mut rng).await;
            // Before the engines have come to rest, so that it meets work under way.
            disturb(&mut network, &mut rng).await;
            // Now and then longer than the week after which a peer counts as long absent.
            let longest = if rng.random_ratio(1, 100) { 10 * DAY } else { 8 * HOUR };
            network.pass(rng.random_range(MINUTE..=longest)).await;
        }

        network.heal().await;
        let healed = network.now();
        while !network.astray(&authors).is_empty() && network.now() - healed < TIME_TO_HEAL {
            network.pass(HOUR).await;
        }
        network.assert_converges(&authors).await;
        let (items, hours) = (authors.current(network.now()).len(), (network.now() - healed) / HOUR);
        println!("all agree on {items} items, {hours} hours after healing");
        network.stop().await;
    });
}

async fn disturb(network: &mut Network, rng: &mut StdRng) {
    let member = rng.random_range(0..network.len());
    match rng.random_range(0..20) {
        0..2 => network.partition(rng),
        2 => network.join(),
        3..6 => network.member(member).stop().await,
        6..9 => network.member(member).crash().await,
        9..18 => network.start_one(member).await,
        _ => {}
    }
}
