//! Large inputs. Those that take minutes to make are kept in `target/bench`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use data_encoding::BASE32_NOPAD;
use instep::reconcile::Item;
use instep::runtime::Clock;
use instep::sample::Recipe;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::support::{Article, Client, Daemon, Engine, Node, Peer, program, wait_for};

pub const PASSWORD: &str = "benchmark";
/// Manifests are renewed after 185 days or so, and some owners stay away for longer.
pub const MAX_AGE_DAYS: u16 = 545;
const KINDS: usize = 3;
/// Logins that a [`Seed`] has beside the one named `instep`.
const LOGINS: usize = 50;
pub const PATIENCE: Duration = Duration::from_secs(3600);

/// The path of a kept input, which `make` creates the first time.
pub fn kept(name: &str, make: impl FnOnce(&Path)) -> PathBuf {
    static MAKING: Mutex<()> = Mutex::new(());
    let _making = MAKING.lock();
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/bench");
    let (path, unfinished) = (directory.join(name), directory.join(format!("{name}.part")));
    // Manifests expire, so an input is made anew after a while.
    let is_recent = fs::metadata(&path)
        .and_then(|kept| kept.modified())
        .is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() < 30 * 86_400));
    if !is_recent {
        eprintln!("making {name}, once");
        run(Command::new("rm").arg("-rf").args([&path, &unfinished]));
        fs::create_dir_all(&unfinished).unwrap();
        make(&unfinished);
        fs::rename(&unfinished, &path).unwrap();
    }
    path
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs `server_side.py`.
pub fn server_side(arguments: &[&str]) -> String {
    run(program("python")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peering/server_side.py"))
        .args(arguments))
}

/// An engine with an empty embedded store.
pub fn mirror() -> Engine {
    let mut engine = Engine::new();
    engine.set("policy.min_pow", 6).set("policy.min_ripe", "-");
    engine
}

/// Has `engine` make about this many manifests.
pub fn generate(engine: &Engine, manifests: usize, serial: u32) {
    let numbers =
        [manifests.div_ceil(KINDS), MAX_AGE_DAYS.into(), serial as usize].map(|number| number.to_string());
    let [identities, days, serial] = numbers.each_ref().map(String::as_str);
    engine
        .spawn(&["generate", "--identities", identities, "--max-age-days", days, "--serial", serial])
        .wait_long()
        .success();
}

/// A running embedded store with signed manifests of realistic ages.
pub struct Seed {
    pub daemon: Daemon,
    pub engine: Engine,
    pub manifests: usize,
}

impl Seed {
    pub fn start(manifests: usize) -> Self {
        Self::start_with(manifests, &mut mirror())
    }

    /// Takes over `engine` with its settings.
    pub fn start_with(manifests: usize, engine: &mut Engine) -> Self {
        let manifests = manifests.next_multiple_of(KINDS);
        let store = kept(&format!("store-{manifests}"), |path| {
            generate(mirror().set_path("data_dir", path), manifests, 1)
        });
        let mut engine = std::mem::replace(engine, Engine::new());
        run(Command::new("cp").arg("-a").arg(store.join("state")).arg(engine.path("data")));
        let client = Peer::new("instep", engine.address()).set("password", PASSWORD).passive();
        engine.listen().peer(client.clone());
        (0..LOGINS).for_each(|number| _ = engine.peer(client.clone().set("name", format!("login{number}"))));
        // So that the strangers' limits are not what is measured.
        engine.set("limits.reader_commands_per_second", 1_000_000_000);
        let daemon = engine.daemon();
        daemon.wait_until_ready();
        Self { daemon, engine, manifests }
    }

    pub fn as_peer(&self, name: &str) -> Peer {
        Peer::new(name, self.engine.address()).set("password", PASSWORD)
    }

    /// The same store as several peers, each with a login of its own.
    pub fn as_peers(&self, count: usize) -> impl Iterator<Item = Peer> {
        (0..count).map(|number| self.as_peer(&format!("seed{number}")).set("user", format!("login{number}")))
    }

    pub fn client(&self) -> Client {
        Client::connect(self.engine.address())
    }
}

/// A daemon that has made its first pass over all its peers.
pub fn filled(engine: &Engine, peers: usize) -> Daemon {
    let daemon = engine.daemon();
    wait_for("every peer has been pulled", PATIENCE, || {
        std::thread::sleep(Duration::from_millis(100));
        let pulled =
            daemon.metrics().get("instep_pull_last_success_timestamp_seconds", &[]).unwrap_or_default();
        // A peer that has not been pulled counts as 0, which takes the mean far into the past.
        (pulled / peers as f64 > Clock::system().now() as f64 - 3600.0).then_some(())
    });
    daemon
}

/// Three manifests of realistic ages for each identity.
pub fn manifests_of(identities: u64) -> Vec<Article> {
    let kinds = ["inbox", "profile", "feed"].map(Into::into).into();
    let recipe = Recipe {
        seed: 1,
        kinds,
        serial: 1,
        max_age_days: MAX_AGE_DAYS,
        postage: 12,
        now: Clock::system().now(),
    };
    articles(recipe.manifests(0..identities))
}

/// Articles as the test harness wants them.
pub fn articles(signed: Vec<bytes::Bytes>) -> Vec<Article> {
    let convert = |raw: bytes::Bytes| {
        let parsed = instep::protocol::Article::parse(raw.clone()).unwrap();
        Article { id: parsed.id().to_string(), group: parsed.group().to_string(), bytes: raw.into() }
    };
    signed.into_iter().map(convert).collect()
}

/// The item that `server_side.py` makes for this number.
pub fn item(number: usize) -> Item {
    let text = |prefix, length| {
        BASE32_NOPAD.encode(&Sha256::digest(format!("{prefix}{number}")))[..length].to_lowercase()
    };
    Item::of(&format!("profile@{}", text("g", 16)), format!("<{}@unseenet>", text("m", 32)).parse().unwrap())
}

/// A stopped real server whose index has the first `items` of [`item`], with no articles behind them.
pub fn indexed_node(items: usize) -> Node {
    let database = |directory: &Path| directory.join("articles.sqlite");
    let kept = kept(&format!("index-{items}"), |path| {
        drop(server_side(&["fill", database(path).to_str().unwrap(), &items.to_string()]))
    });
    let node = Node::new("indexed");
    fs::copy(database(&kept), node.database()).unwrap();
    node
}

/// The most memory that a process has had, in MB.
pub fn peak_megabytes(daemon: &Daemon) -> f64 {
    daemon.peak_kilobytes() as f64 * 1024.0 / 1e6
}

/// What a directory takes up, in MB.
pub fn disk_megabytes(path: &Path) -> f64 {
    run(Command::new("du").arg("-sk").arg(path)).split_whitespace().next().unwrap().parse::<f64>().unwrap()
        * 1024.0
        / 1e6
}
