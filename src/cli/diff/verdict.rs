//! Judging someone else's node from two comparisons (UN-RFC 0040 §7).

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::prefix;
use crate::cli::Usage;
use crate::nntp::Greeting;
use crate::protocol::{GroupId, Timestamp};
use crate::reconcile::Key;
use crate::reconcile::completeness::{Completeness, RUNS_APART, Shortfall, Subject};
use crate::report::words::span;

#[derive(Serialize)]
pub(super) struct Judgement {
    pub verdict: Completeness,
    pub shortfall: Shortfall,
    /// A message for the first server's operator.
    pub note: Option<String>,
}

/// What the first server lacked in one run.
#[derive(Serialize, Deserialize)]
pub(super) struct Run {
    pub at: Timestamp,
    pub servers: [String; 2],
    pub keys: Vec<Key>,
    pub groups: Vec<GroupId>,
}

impl Run {
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        serde_json::to_writer(&mut file, self)?;
        file.flush()
    }
}

pub(super) fn load(path: &Path, this: &Run) -> Result<Run, Usage> {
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

pub(super) fn judge(node: &Greeting, earlier: &Run, this: &Run, their_items: u64) -> Judgement {
    let before: HashSet<_> = earlier.keys.iter().collect();
    let mut ranges = BTreeMap::<_, u64>::new();
    this.keys
        .iter()
        .filter(|key| before.contains(key))
        .for_each(|&key| *ranges.entry(prefix(key)).or_default() += 1);
    let groups: Vec<_> =
        this.groups.iter().filter(|group| earlier.groups.contains(group)).map(GroupId::as_str).collect();
    // `items_by_policy` stays 0, since only the articles would show what the node's policy refuses.
    let shortfall = Shortfall {
        their_items,
        items: ranges.values().sum(),
        groups: groups.len() as u64,
        ..Shortfall::default()
    };
    let verdict = Subject { reconciles: node.capabilities.reconciles(), is_partial: !node.scope.is_all() }
        .judge(Some(&shortfall));

    let mut note = format!(
        "In two comparisons with {}, {} apart, your node {} lacked {} of that node's {their_items} \
         key-bound manifests. UN-RFC 0040 section 7 allows {}.",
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
