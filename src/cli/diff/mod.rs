//! `instep diff`

mod report;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use bytes::Bytes;

use super::print_json;
use crate::config::Limits;
use crate::nntp::{Address, Endpoint, Greeting, Link};
use crate::reconcile::{Comparison, Key};
use crate::runtime::Clock;
use report::Report;
use verdict::{Run, judge, load};

#[derive(clap::Args)]
pub(super) struct Options {
    /// A server, which is the one judged with --earlier
    first: Address,
    /// The server to compare it with
    second: Address,
    /// The SOCKS5 proxy for onion addresses
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9050")]
    socks: Address,
    /// Count the differences by key prefix
    #[arg(long)]
    ranges: bool,
    /// List the differing items
    #[arg(long)]
    items: bool,
    /// Save what the first server lacks, for a later --earlier
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Judge whether the first server is complete, given a run saved at least 6 hours ago
    #[arg(long, value_name = "FILE")]
    earlier: Option<PathBuf>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

struct Side {
    address: Address,
    link: Link,
    greeting: std::sync::Arc<Greeting>,
}

impl Side {
    async fn connect(address: &Address, socks: &Address) -> anyhow::Result<Self> {
        let link = Link::new(Endpoint::reader(
            address.clone(),
            address.is_onion().then(|| socks.clone()),
            Limits::default().timeout(),
        ));
        let greeting = link.greeting().await.with_context(|| address.to_string())?;
        Ok(Self { address: address.clone(), link, greeting })
    }

    async fn answer(&self, request: &[u8]) -> anyhow::Result<Bytes> {
        anyhow::ensure!(
            self.greeting.capabilities.reconciles(),
            "{} does not advertise UNSEENET-RECONCILE, and so is not complete",
            self.address
        );
        if request.is_empty() {
            Ok(Bytes::new())
        } else {
            self.link.reconcile(request).await.with_context(|| self.address.to_string())
        }
    }
}

pub(super) async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let mut this = Run {
        at: Clock::system().now(),
        servers: [&options.first, &options.second].map(Address::to_string),
        keys: Vec::new(),
        groups: Vec::new(),
    };
    let earlier = options.earlier.as_deref().map(|path| load(path, &this)).transpose()?;
    let (first, second) = tokio::try_join!(
        Side::connect(&options.first, &options.socks),
        Side::connect(&options.second, &options.socks)
    )?;
    let is_judged = earlier.is_some() || options.save.is_some();

    let mut report = Report {
        ranges: options.ranges.then(BTreeMap::new),
        items: options.items.then(Vec::new),
        ..Report::default()
    };
    let mut comparison = Comparison::new(&first.greeting.scope.intersect(&second.greeting.scope));
    while let Some(requests) = comparison.next_requests() {
        let answers = tokio::try_join!(first.answer(&requests[0]), second.answer(&requests[1]))?;
        for difference in comparison.absorb([&answers.0, &answers.1])? {
            this.keys.extend((is_judged && difference.ours.is_none()).then_some(difference.key));
            report.add(difference);
        }
    }
    [report.first_items, report.second_items] = comparison.items();
    report.items.iter_mut().for_each(|items| items.sort_by_key(|item| item.key));

    if is_judged {
        let (carried, listed) = tokio::try_join!(first.link.groups(), second.link.groups())?;
        this.groups = second
            .link
            .groups_owed(listed, &BTreeSet::from_iter(carried), &first.greeting.info.policy.excludes)
            .await?;
    }
    report.judgement = earlier.map(|earlier| judge(&first.greeting, &earlier, &this, report.second_items));
    if options.json {
        print_json(&report)?;
    } else {
        report.print(&this.servers);
    }
    if let Some(path) = &options.save {
        this.save(path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn prefix(key: Key) -> String {
    hex::encode(&key.to_bytes()[..1])
}
