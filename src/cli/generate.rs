//! `instep generate`

use std::collections::BTreeMap;
use std::process::ExitCode;

use bytes::Bytes;

use super::access::Access;
use super::{ConfigFile, Usage, exit_code, print, print_json, progress};
use crate::config::Limits;
use crate::daemon::control::ControlRequest;
use crate::nntp::{Address, Endpoint, Link};
use crate::protocol::{KeyBound, Policy};
use crate::report::words::by_reason;
use crate::runtime::{Clock, blocking};
use crate::sample::Recipe;

const BATCH: u64 = 1024;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// POST to this server, in place of handing the articles to the configured home
    #[arg(long, value_name = "ADDRESS")]
    to: Option<Address>,
    /// How many identities
    #[arg(long, default_value_t = 100)]
    identities: u32,
    /// The number of the first identity. Runs with one seed and overlapping numbers share articles
    #[arg(long, default_value_t = 0)]
    first: u32,
    /// The key-bound groups that each identity gets
    #[arg(long, value_delimiter = ',', default_value = "inbox,profile,feed", value_parser = kind)]
    kinds: Vec<String>,
    /// How many posts, in one open group
    #[arg(long, default_value_t = 0)]
    posts: u32,
    /// The manifests' serial
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    serial: u32,
    /// Date the manifests evenly over this many past days
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=700))]
    max_age_days: u16,
    /// Decides the keys, which anyone can therefore work out
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

fn kind(name: &str) -> Result<String, String> {
    let table = KeyBound::default();
    let names: Vec<_> =
        table.names().filter(|&name| name != "ripe" || crate::protocol::VERIFIES_RIPENING).collect();
    if names.contains(&name) {
        Ok(name.to_owned())
    } else {
        Err(format!("this build makes {}", names.join(", ")))
    }
}

enum Target {
    ControlSocket(Box<Link>),
    Home(Access),
}

impl Target {
    async fn policy(&self) -> anyhow::Result<Policy> {
        match self {
            Self::ControlSocket(link) => Ok(link.greeting().await?.info.policy.clone()),
            Self::Home(access) => access.ask(ControlRequest::Policy).await,
        }
    }

    async fn hand_in(&self, articles: Vec<Bytes>, counts: &mut BTreeMap<String, u64>) -> anyhow::Result<()> {
        match self {
            Self::ControlSocket(link) => {
                for article in articles {
                    *counts
                        .entry(link.post(&article).await?.err().unwrap_or_else(|| "accepted".into()))
                        .or_default() += 1;
                }
            }
            Self::Home(access) => {
                let texts = articles.iter().map(|raw| String::from_utf8_lossy(raw).into_owned()).collect();
                for (outcome, count) in
                    access.ask::<BTreeMap<String, u64>>(ControlRequest::Publish(texts)).await?
                {
                    *counts.entry(outcome).or_default() += count;
                }
            }
        }
        Ok(())
    }
}

pub(super) async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let target = match options.to {
        Some(address) => Target::ControlSocket(Box::new(Link::new(Endpoint::reader(
            address,
            None,
            Limits::default().timeout(),
        )))),
        None => Target::Home(Access::for_home(options.file.load()?).await?),
    };
    let policy = target.policy().await?;
    let postage = Recipe::postage_for(&policy).ok_or_else(|| {
        Usage("test identities are not ripened: the receiver needs min_ripe = \"-\"".into())
    })?;
    if options.posts > 0 && policy.state_only {
        return Err(Usage("an embedded store carries no posts".into()).into());
    }
    let Options { seed, kinds, serial, max_age_days, .. } = options;
    let recipe =
        Recipe { seed, kinds, serial: serial.into(), max_age_days, postage, now: Clock::system().now() };
    let (first, identities, posts) =
        (u64::from(options.first), u64::from(options.identities), u64::from(options.posts));
    let bar = progress::bar("generating", identities * recipe.kinds.len() as u64 + posts);
    let mut counts = BTreeMap::new();
    let mut make = async |range: std::ops::Range<u64>,
                          articles: fn(&Recipe, std::ops::Range<u64>, u64) -> Vec<Bytes>| {
        for start in range.clone().step_by(BATCH as usize) {
            let (recipe, batch) = (recipe.clone(), start..range.end.min(start + BATCH));
            let articles = blocking(move || articles(&recipe, batch, identities)).await;
            bar.inc(articles.len() as u64);
            target.hand_in(articles, &mut counts).await?;
        }
        anyhow::Ok(())
    };
    make(first..first + identities, |recipe, numbers, _| recipe.manifests(numbers)).await?;
    make(0..posts.min(1), |recipe, _, _| vec![recipe.group().sign(recipe.postage)]).await?;
    make(0..posts, Recipe::posts).await?;
    drop(bar);
    if let Target::Home(access) = target {
        access.close().await?;
    }
    if options.json {
        print_json(&counts)?;
    } else {
        print(by_reason(&counts));
    }
    Ok(exit_code(counts.keys().all(|outcome| matches!(outcome.as_str(), "accepted" | "duplicate"))))
}
