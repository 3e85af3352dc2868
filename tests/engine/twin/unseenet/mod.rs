//! The twin test for Unseenet. `scenes.py` is the workload, and `layout.rs` the settings of both networks.
//!
//! Both networks must end with exactly what the settings let through. The workload ends the same in any order
//! of arrival, and the native nodes forward without delay, so neither network may lose an article to a race.
//!
//! A seed fixes the keys, the texts, the order of the steps and the outages. It cannot fix dates, and so
//! Message-IDs, nor the privacy delays that the engines draw.

mod layout;
mod network;
mod outages;
mod site;
mod view;
mod workload;

use std::panic::catch_unwind;
use std::thread;

use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::StdRng;

use self::network::Network;
use self::outages::Stop;
use self::view::View;
use self::workload::Workload;

/// A seed mostly waits out privacy delays, but starts some twenty processes first.
const SEEDS_AT_ONCE: usize = 4;

/// One loss makes many answers differ, and the first faults listed are the causes.
const FAULTS_SHOWN: usize = 40;

#[test]
fn a_network_through_instep_ends_as_the_native_one_does() {
    let (waiting, failed) = (Mutex::new(super::seeds().into_iter()), Mutex::new(Vec::new()));
    let next_seed = || waiting.lock().next();
    thread::scope(|scope| {
        for _ in 0..SEEDS_AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    if catch_unwind(|| compare_networks(seed)).is_err() {
                        eprintln!("--- seed {seed} failed, as told above ---");
                        failed.lock().push(seed.to_string());
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().join(",");
    assert!(
        failed.is_empty(),
        "failed seeds: {failed}. Replay with\n    INSTEP_TWIN_SEEDS={failed} scripts/test --test engine twin::unseenet"
    );
}

fn compare_networks(seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    let workload = Workload::record(seed, &mut rng);
    let mut outages = workload.acts().map(|steps| outages::draw(steps.len(), &mut rng));
    outages[1].retain(|outage| !matches!(outage.stop, Stop::Node));
    let outcome = |network: &mut Network| {
        let losses = network.play(&workload, &outages);
        let faults = [losses, network.leaks(&workload), network.leftovers(&workload)].concat();
        (faults, network.sites.each_ref().map(|site| View::of(&site.node, &workload)))
    };

    let (native_views, twin, (mut faults, twin_views)) = thread::scope(|scope| {
        let native = scope.spawn(|| {
            let mut native = Network::native();
            let (faults, views) = outcome(&mut native);
            // This shows that what the other network is held to is what the server really does.
            assert!(faults.is_empty(), "seed {seed}: the test is wrong, for natively\n{}", list(&faults));
            views
        });
        let mut twin = Network::through_instep();
        let twin_outcome = outcome(&mut twin);
        (native.join().expect("the native network behaves as the layout says"), twin, twin_outcome)
    });

    for ((site, native), twin) in twin.sites.iter().zip(&native_views).zip(&twin_views) {
        faults.extend(
            native.differences(twin).iter().map(|difference| format!("at {}, {difference}", site.name)),
        );
    }
    assert!(faults.is_empty(), "seed {seed}, with {outages:?}: through instep\n{}", list(&faults));
}

fn list(faults: &[String]) -> String {
    format!("{}\n({} faults in all)", faults[..faults.len().min(FAULTS_SHOWN)].join("\n"), faults.len())
}

/// The path of one of this folder's Python files.
fn script(name: &str) -> String {
    format!("{}/tests/engine/twin/unseenet/{name}", env!("CARGO_MANIFEST_DIR"))
}
