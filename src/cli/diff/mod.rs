//! `instep diff`

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Usage, print, print_json, span};
use crate::config::Limits;
use crate::nntp::{Address, Endpoint, Greeting, Link};
use crate::protocol::{GroupId, Timestamp};
use crate::reconcile::completeness::{Completeness, RUNS_APART, Shortfall, Subject};
use crate::reconcile::{Comparison, Difference, Key};
use crate::runtime::Clock;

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

#[derive(Default, Serialize)]
struct Report {
    first_items: u64,
    second_items: u64,
    only_first: u64,
    only_second: u64,
    different: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranges: Option<BTreeMap<String, u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Vec<Item>>,
    #[serde(flatten)]
    judgement: Option<Judgement>,
}

#[derive(Serialize)]
struct Item {
    key: Key,
    first: Option<String>,
    second: Option<String>,
}

#[derive(Serialize)]
struct Judgement {
    verdict: Completeness,
    shortfall: Shortfall,
    /// For the first server's operator.
    note: Option<String>,
}

/// What the first server lacked in one run.
#[derive(Serialize, Deserialize)]
struct Run {
    at: Timestamp,
    servers: [String; 2],
    keys: Vec<Key>,
    groups: Vec<GroupId>,
}

struct Server {
    address: Address,
    link: Link,
    greeting: std::sync::Arc<Greeting>,
}

impl Server {
    async fn connect(address: &Address, socks: &Address) -> anyhow::Result<Self> {
        let link = Link::new(Endpoint::reader(
            address.clone(),
            address.is_onion().then(|| socks.clone()),
            Limits::default().patience(),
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
        Server::connect(&options.first, &options.socks),
        Server::connect(&options.second, &options.socks)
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
    if let Some(path) = &options.save {
        let mut file = BufWriter::new(File::create(path).with_context(|| path.display().to_string())?);
        serde_json::to_writer(&mut file, &this)?;
        file.flush()?;
    }
    if options.json {
        print_json(&report)?;
    } else {
        report.print(&this.servers);
    }
    Ok(ExitCode::SUCCESS)
}

fn load(path: &Path, this: &Run) -> Result<Run, Usage> {
    let mistake = |cause: String| Usage(format!("{}: {cause}", path.display()));
    let file = File::open(path).map_err(|error| mistake(error.to_string()))?;
    let run: Run = serde_json::from_reader(BufReader::new(file))
        .map_err(|error| mistake(format!("not written by --save: {error}")))?;
    if run.servers != this.servers {
        Err(mistake(format!("that run compared {:?} with {:?}", run.servers[0], run.servers[1])))
    } else if this.at - run.at < RUNS_APART {
        Err(mistake(format!(
            "a verdict needs runs 6 hours apart; ask again in {}",
            span(run.at + RUNS_APART - this.at)
        )))
    } else {
        Ok(run)
    }
}

fn prefix(key: Key) -> String {
    hex::encode(&key.to_bytes()[..1])
}

fn judge(node: &Greeting, earlier: &Run, this: &Run, their_items: u64) -> Judgement {
    let before: HashSet<_> = earlier.keys.iter().collect();
    let mut ranges = BTreeMap::<_, u64>::new();
    this.keys
        .iter()
        .filter(|key| before.contains(key))
        .for_each(|&key| *ranges.entry(prefix(key)).or_default() += 1);
    let groups: Vec<_> =
        this.groups.iter().filter(|group| earlier.groups.contains(group)).map(GroupId::as_str).collect();
    // Without fetching articles, nothing shows which of the items its policy refuses.
    let shortfall = Shortfall {
        their_items,
        items: ranges.values().sum(),
        groups: groups.len() as u64,
        ..Shortfall::default()
    };
    let verdict = Subject { reconciles: node.capabilities.reconciles(), is_partial: !node.scope.is_all() }
        .judge(Some(&shortfall));

    let mut note = format!(
        "In two comparisons with {}, {} apart, your node {} lacked {} of that node's {their_items} key-bound manifests. \
         UN-RFC 0040 section 7 allows {}.",
        this.servers[1],
        span(this.at - earlier.at),
        this.servers[0],
        shortfall.items,
        shortfall.allowance(),
    );
    if !ranges.is_empty() {
        let ranges: Vec<_> = ranges.iter().map(|(prefix, count)| format!("{prefix} ({count})")).collect();
        note += &format!("\nThey lie in the ranges with these key prefixes: {}.", ranges.join(", "));
    }
    if !groups.is_empty() {
        note += &format!("\nIt also does not list these groups: {}.", groups.join(", "));
    }
    if !(node.info.policy.avatars && node.info.policy.sites && node.info.policy.profiles) {
        note += "\nIts policy refuses avatars, sites or profiles, for which the rule makes no allowance.";
    }
    Judgement { verdict, shortfall, note: (verdict == Completeness::Incomplete).then_some(note) }
}

impl Report {
    fn add(&mut self, Difference { key, ours, theirs }: Difference) {
        *match (&ours, &theirs) {
            (_, None) => &mut self.only_first,
            (None, _) => &mut self.only_second,
            _ => &mut self.different,
        } += 1;
        self.ranges.iter_mut().for_each(|ranges| *ranges.entry(prefix(key)).or_default() += 1);
        if let Some(items) = &mut self.items {
            items.push(Item {
                key,
                first: ours.map(|id| id.to_string()),
                second: theirs.map(|id| id.to_string()),
            });
        }
    }

    fn print(&self, [first, second]: &[String; 2]) {
        print(format_args!(
            "{first} has {} items, {} of them for groups that the other lacks.",
            self.first_items, self.only_first
        ));
        print(format_args!(
            "{second} has {} items, {} of them for groups that the other lacks.",
            self.second_items, self.only_second
        ));
        print(format_args!("For {} groups they have different manifests.", self.different));
        self.ranges
            .iter()
            .flatten()
            .for_each(|(prefix, count)| print(format_args!("prefix {prefix}: {count}")));
        for Item { key, first, second } in self.items.iter().flatten() {
            print(format_args!(
                "{key} {} {}",
                first.as_deref().unwrap_or("-"),
                second.as_deref().unwrap_or("-")
            ));
        }
        if let Some(Judgement { verdict, note, .. }) = &self.judgement {
            print(format_args!("{first} is {verdict}."));
            note.iter().for_each(|note| print(format_args!("\nA note for its operator:\n\n{note}")));
        }
    }
}
