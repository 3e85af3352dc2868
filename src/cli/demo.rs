//! `instep demo`

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tokio_util::sync::CancellationToken;

use super::progress::{self, REDRAW_EVERY};
use super::run::stop_signal;
use super::{exit_code, print, sync};
use crate::actors::PeerReport;
use crate::config::{Config, Keys};
use crate::daemon::Daemon;
use crate::report::{Reporter, Status};
use crate::runtime::{Clock, blocking};
use crate::sample::Recipe;

const SETTINGS: &str =
    "listen = \"127.0.0.1:0\"\nhttp = \"127.0.0.1:0\"\n[policy]\nmin_pow = 6\nmin_ripe = \"-\"\n";
const KINDS: [&str; 3] = ["inbox", "profile", "feed"];
/// Each engine's name, the identities that it starts with, and those of them that it has in a newer version.
const ENGINES: [(&str, std::ops::Range<u64>, std::ops::Range<u64>); 3] =
    [("north", 0..600, 300..350), ("east", 300..900, 600..650), ("south", 600..1200, 850..900)];
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(super) struct Options {
    /// Leave once the engines agree, and fail if they do not
    #[arg(long)]
    exit: bool,
}

struct Member {
    name: &'static str,
    config: Config,
    daemon: Daemon,
    /// How the others configure it.
    as_peer: String,
    metrics: String,
}

pub(super) async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let directory = tempfile::tempdir()?;
    let members = try_join_all(ENGINES.iter().map(|(name, ..)| Member::bind(name, directory.path()))).await?;
    let (signal, stop) = (stop_signal()?, CancellationToken::new());
    let show = async {
        let _stop = stop.drop_guard_ref();
        let story = async {
            let agreed = converge(&members).await?;
            if agreed && !options.exit {
                print("\nThe engines keep running. Press Ctrl-C to stop them.");
                std::future::pending::<()>().await;
            }
            anyhow::Ok(agreed)
        };
        tokio::select! {
            agreed = story => agreed,
            () = signal => Ok(!options.exit),
        }
    };
    let running = async {
        anyhow::Ok(try_join_all(members.iter().map(|member| member.daemon.run(stop.cancelled()))).await?)
    };
    Ok(exit_code(tokio::try_join!(show, running)?.0))
}

impl Member {
    async fn bind(name: &'static str, directory: &Path) -> anyhow::Result<Self> {
        let config = Config::parse(SETTINGS, &directory.join(name).join("instep.toml"))?;
        let keys = Keys::load(&config)?;
        let key = keys.engine.public();
        let daemon = Daemon::bind(config.clone(), keys, Clock::system()).await?;
        let (Some(nntp), Some(http)) = daemon.addresses() else {
            anyhow::bail!("the demo's ports are not bound")
        };
        let as_peer = format!("[[peer]]\nname = \"{name}\"\naddress = \"{nntp}\"\nkey = \"{key}\"\n");
        Ok(Self { name, config, daemon, as_peer, metrics: format!("http://{http}/metrics") })
    }

    async fn status(&self) -> anyhow::Result<Status> {
        Ok(Reporter::from(&self.daemon.engine().await.handles).status().await?)
    }

    /// Makes the others its peers.
    async fn meet(&self, members: &[Member]) -> anyhow::Result<()> {
        let others =
            members.iter().filter(|other| other.name != self.name).map(|other| other.as_peer.as_str());
        let text: String = [SETTINGS].into_iter().chain(others).collect();
        Ok(self.daemon.engine().await.set_peers(Config::parse(&text, &self.config.data_dir)?.peers).await?)
    }
}

async fn converge(members: &[Member]) -> anyhow::Result<bool> {
    print("Signing test manifests for three engines with embedded stores...");
    let recipe = Recipe {
        seed: 1,
        kinds: KINDS.map(Into::into).into(),
        serial: 1,
        max_age_days: 180,
        postage: 12,
        now: Clock::system().now(),
    };
    for (member, (_, identities, renewed)) in members.iter().zip(ENGINES) {
        let (first, second) = (recipe.clone(), Recipe { serial: 2, ..recipe.clone() });
        let articles =
            blocking(move || [first.manifests(identities), second.manifests(renewed)].concat()).await;
        member.daemon.engine().await.handles.intake.publish(articles).await?;
        let status = member.status().await?;
        print(format_args!(
            "  {:6} {} items, fingerprint {}, metrics at {}",
            member.name, status.items, status.fingerprint, member.metrics
        ));
    }

    let total = ENGINES.iter().map(|(_, identities, _)| identities.end).max().unwrap_or_default()
        * KINDS.len() as u64;
    let bars: Vec<_> = members.iter().map(|member| progress::bar(member.name, total)).collect();
    let started = Instant::now();
    try_join_all(members.iter().map(|member| member.meet(members))).await?;
    let (statuses, agreed) = loop {
        tokio::time::sleep(REDRAW_EVERY).await;
        let statuses = try_join_all(members.iter().map(Member::status)).await?;
        bars.iter().zip(&statuses).for_each(|(bar, status)| bar.set_position(status.items as u64));
        let is_done =
            |status: &Status| status.peers.iter().all(|peer| peer.last_pull.is_some() && peer.backlog == 0);
        let agreed =
            statuses.iter().all(|status| status.fingerprint == statuses[0].fingerprint && is_done(status));
        if agreed || started.elapsed() > LONGEST_WAIT {
            break (statuses, agreed);
        }
    };
    drop(bars);

    let rows = members.iter().zip(&statuses).flat_map(|(member, status)| {
        status.peers.iter().map(|peer| PeerReport {
            name: format!("{} with {}", member.name, peer.name),
            error: None,
            repair: None,
            logged_in: peer.logged_in == Some(true),
            backlog: peer.backlog,
            tally: peer.tally.clone(),
        })
    });
    print(format_args!("\n{}\n", sync::summary("engine", &rows.collect::<Vec<_>>())));
    print("A stale manifest is one that loses to a newer version, which is offered in return.");
    if agreed {
        let Status { items, fingerprint, .. } = &statuses[0];
        print(format_args!(
            "All three agree after {:.1?}: {items} items, fingerprint {fingerprint}.",
            started.elapsed()
        ));
    } else {
        print(format_args!("The engines still differ after {LONGEST_WAIT:?}."));
    }
    Ok(agreed)
}
