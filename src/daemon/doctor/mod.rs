//! Trying a whole set-up out, live.

mod files;
mod plain;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::actors::{Context, FeedEvidence, HELD_BACK, Intake, Peer, is_held_back};
use crate::home::{HomeError, Terms};
use crate::nntp::{Address, Greeting, Mode, NntpError, escaped};
use crate::protocol::{HOUR, MINUTE, Network, Timestamp};
use crate::report::Reporter;
use crate::runtime::blocking;

/// A server refuses articles dated more than an hour ahead.
const SKEW_THAT_FAILS: Timestamp = HOUR;
const SKEW_THAT_WORRIES: Timestamp = 10 * MINUTE;
/// Home's feed waits up to a minute, and then up to 30 s for its next run.
const FEED_LAG: Timestamp = 3 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Ok,
    /// It works less well than it could.
    Warning,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub subject: String,
    pub grade: Grade,
    /// What was seen.
    pub finding: String,
    /// What to do about it.
    pub remedy: Option<String>,
}

impl Check {
    fn ok(subject: impl ToString, finding: impl ToString) -> Self {
        Self { subject: subject.to_string(), grade: Grade::Ok, finding: finding.to_string(), remedy: None }
    }

    fn warning(subject: impl ToString, finding: impl ToString, remedy: impl ToString) -> Self {
        Self { grade: Grade::Warning, remedy: Some(remedy.to_string()), ..Self::ok(subject, finding) }
    }

    fn failed(subject: impl ToString, finding: impl ToString, remedy: impl ToString) -> Self {
        Self { grade: Grade::Failed, ..Self::warning(subject, finding, remedy) }
    }
}

/// Runs every check. `is_running` tells whether this is the daemon.
pub(super) async fn examine(
    Reporter { context, peers, health, .. }: &Reporter,
    intake: &Intake,
    is_running: bool,
) -> Vec<Check> {
    let mut checks = vec![store(context).await];
    match context.home.terms().await {
        Ok(terms) => {
            let evidence = health.condition().feed;
            checks.extend(server(context, &terms, is_running.then_some(evidence)).await);
            let failure = health.condition().error();
            checks.extend(
                failure.map(|error| Check::failed("home", error, "look for the cause in the server's log")),
            );
            checks.extend(files::check(context, &terms, &peers.all()).await);
            if terms.network.has_manifests() {
                checks.push(index(intake, is_held_back(peers)).await);
            }
        }
        Err(HomeError::NotAPeer(key)) => checks.push(Check::failed(
            "home",
            "it answers, but does not accept the engine's key",
            format!(
                "start the node with the node.instep.toml that `instep init` wrote, or add a [[peer]] with \
                 key = \"{key}\" to node.toml and restart it"
            ),
        )),
        Err(error @ HomeError::NotAFeeder) => {
            checks.push(Check::failed("home", error, "then run `ctlinnd reload incoming.conf instep`"))
        }
        Err(HomeError::Link(error @ (NntpError::Unavailable(_) | NntpError::Denied(_)))) => checks.push(
            Check::failed("home", error, "let the server serve readers again, and the engine among them"),
        ),
        Err(error) => checks.push(Check::failed(
            "home",
            error,
            "start the server, and give its --listen address as `address` under [home]",
        )),
    }
    let peers = peers.all();
    if let Some(proxy) = peers.iter().find_map(|peer| peer.config.proxy.as_ref()) {
        checks.push(socks(context, proxy).await);
    }
    checks.extend(join_all(peers.iter().map(|one| peer(context, one))).await.concat());
    checks
}

async fn store(context: &Context) -> Check {
    let store = context.store.clone();
    match blocking(move || store.ensure_writable().map(|()| store.damaged_copies())).await {
        Err(error) => Check::failed("store", error, "make room on that disk"),
        Ok(0) => Check::ok("store", format!("{} is writable", context.config.data_dir.display())),
        Ok(_) => Check::warning(
            "store",
            "a damaged store was moved aside",
            "check the disk, then delete state.damaged-* in the data directory",
        ),
    }
}

async fn index(intake: &Intake, is_held_back: bool) -> Check {
    let index = match intake.current_index().await {
        Ok(index) => index,
        Err(error) => return Check::failed("index", error, "look for the cause in the server's log"),
    };
    let items = index.len();
    if !blocking(move || index.verify()).await {
        Check::failed(
            "index",
            "its sums do not add up",
            "restart the engine, which computes them anew, and test this machine's memory",
        )
    } else if is_held_back {
        Check::warning("index", format!("{items} items; the sums are right"), HELD_BACK)
    } else {
        Check::ok("index", format!("{items} items, the same as home's; the sums are right"))
    }
}

/// `evidence` is what the daemon has seen of home's feed, or None if this is not the daemon.
async fn server(context: &Context, terms: &Terms, evidence: Option<FeedEvidence>) -> Vec<Check> {
    let Some(server) = context.config.server() else { return Vec::new() };
    if terms.network == Network::Plain {
        return plain::home(context, server, terms, evidence);
    }
    let mut checks = vec![Check::ok(
        "home",
        format!("{} at {} accepts the engine's key", escaped(&terms.info.software), server.address),
    )];
    if server.key_vault.is_some() {
        checks.push(if terms.info.node_key == Some(context.keys.identity.public()) {
            Check::ok("key_vault", "it holds home's key")
        } else {
            Check::failed(
                "key_vault",
                "it holds another key than home's",
                "point it at node_key.vault in home's --data directory",
            )
        });
    }
    checks.push(feed(context, evidence).await);
    checks
}

async fn feed(context: &Context, evidence: Option<FeedEvidence>) -> Check {
    const FEED: &str = "home's feed";
    let Some(listen) = context.config.listen else {
        return Check::warning(
            FEED,
            "there is no listener, so removals are not carried",
            "set `listen`, as `instep init` does",
        );
    };
    if let Some(server) = context.home.server()
        && let Err(error) = server.watch().await
    {
        return Check::failed(FEED, error, "look for the cause in the server's log");
    }
    let remedy = format!(
        "in node.toml, give the engine's [[peer]] address = \"{listen}\" and groups = \"*\", and restart \
         the node"
    );
    match evidence.map(|evidence| (evidence.last_offer.is_some(), evidence.owed_since)) {
        None => Check::warning(
            FEED,
            "the daemon is not running, so nothing listens for it",
            "start `instep run`, and ask again",
        ),
        Some((_, Some(owed))) if context.clock.now() - owed > FEED_LAG => {
            Check::failed(FEED, "home has new articles and has not offered them", remedy)
        }
        Some((true, _)) => Check::ok(FEED, "home reports new articles, and offers them"),
        Some((false, _)) => {
            Check::ok(FEED, "home reports new articles; it has not been due to offer one yet")
        }
    }
}

async fn socks(context: &Context, proxy: &Address) -> Check {
    let handshake = async {
        let mut socket = proxy.dial(None).await.map_err(|error| error.to_string())?;
        // Version 5, one method: no authentication.
        let answer = async { socket.write_all(&[5, 1, 0]).await.and(socket.read_u16().await) };
        answer
            .await
            .ok()
            .filter(|&answer| answer == 0x0500)
            .ok_or_else(|| "it does not speak SOCKS5 without a password".to_owned())
    };
    match tokio::time::timeout(context.config.limits.timeout(), handshake)
        .await
        .unwrap_or_else(|_| Err("it does not answer".into()))
    {
        Ok(_) => Check::ok("socks", format!("a SOCKS5 proxy answers at {proxy}")),
        Err(error) => Check::failed(
            "socks",
            format!("{proxy}: {error}"),
            "install and start a system Tor, and give its SocksPort as `socks`",
        ),
    }
}

async fn peer(context: &Context, peer: &Peer) -> Vec<Check> {
    let subject = format!("peer {}", peer.config.name);
    if !peer.config.is_pulled() && !peer.config.is_fed() {
        return vec![Check::ok(subject, "it only calls us, and is not dialled")];
    }
    if context.network() == Network::Plain {
        return plain::peer(context, peer, &subject).await;
    }
    let greeting = match peer.endpoint(Mode::Reader).open().await {
        // While home is down, only the peer shows which kind of network this is.
        Ok((_, greeting)) if greeting.network == Network::Plain => {
            return plain::peer(context, peer, &subject).await;
        }
        Ok((_, greeting)) => greeting,
        Err(error) => return vec![unreachable(&subject, error)],
    };
    vec![
        login(context, peer, &greeting, &subject),
        capabilities(peer, &greeting, &subject),
        clock(context, &greeting, &subject),
    ]
}

fn unreachable(subject: &str, error: NntpError) -> Check {
    let remedy = match error {
        NntpError::WrongKey(_) => "check `address`, and ask its operator for `unseenet-node --show-key`",
        NntpError::OtherNetwork(_) => "remove this peer, or give it to an engine whose home is of its kind",
        NntpError::Tls(_) => {
            "check that the port speaks TLS, that the certificate names this host, and `ca_file`"
        }
        NntpError::Denied(_) => "check `user` and `password`, or ask its operator to list our address",
        _ => "check `address`, and ask its operator whether it is up",
    };
    Check::failed(subject, error, remedy)
}

fn newnews_is_off(subject: &str, remedy: &str) -> Check {
    Check::failed(subject, "it does not offer NEWNEWS", remedy)
}

fn login(context: &Context, peer: &Peer, greeting: &Greeting, subject: &str) -> Check {
    let key = context.keys.identity.public();
    match (greeting.logged_in, peer.config.has_credentials(), peer.config.groups.is_nothing()) {
        (true, ..) if peer.config.key.is_some() => {
            Check::ok(subject, "it states the configured key, and accepts our login")
        }
        (true, ..) => Check::ok(subject, "it accepts our password"),
        (false, _, true) => Check::ok(subject, "we read from it, and are not to send it anything"),
        (false, false, false) => Check::failed(
            subject,
            "we cannot log in, so nothing is sent",
            "set its `key`, or groups = \"\" to only read",
        ),
        (false, true, false) => Check::failed(
            subject,
            "it does not accept our login, so nothing is sent",
            format!(
                "set `key_vault` to log in as the node, or ask its operator to list {key} or check the \
                 password"
            ),
        ),
    }
}

fn capabilities(peer: &Peer, greeting: &Greeting, subject: &str) -> Check {
    if peer.config.is_pulled() && !greeting.capabilities.has("NEWNEWS") {
        newnews_is_off(subject, "ask its operator to allow that, or set pull = \"\"")
    } else if peer.config.is_pulled() && !greeting.capabilities.reconciles() {
        Check::warning(
            subject,
            "it cannot reconcile, so its key-bound state arrives only as it changes",
            "add a peer that can",
        )
    } else {
        Check::ok(
            subject,
            if greeting.streams {
                "it has all that we use, and streams"
            } else {
                "it has all that we use, by IHAVE"
            },
        )
    }
}

fn clock(context: &Context, greeting: &Greeting, subject: &str) -> Check {
    let skew = greeting.date - context.clock.now();
    let finding =
        format!("its clock is {} s {} ours", skew.abs(), if skew < 0 { "behind" } else { "ahead of" });
    match skew.abs() {
        SKEW_THAT_FAILS.. => Check::failed(
            subject,
            finding,
            "set both clocks by NTP: new articles from the one ahead are refused",
        ),
        SKEW_THAT_WORRIES.. => Check::warning(subject, finding, "set both clocks by NTP"),
        _ => Check::ok(subject, "its clock agrees with ours"),
    }
}
