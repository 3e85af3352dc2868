//! The articles of one seed, made once by the real client so that both networks get the same octets.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::{self, Display};
use std::fs;

use rand::RngExt;
use rand::rngs::StdRng;
use serde::Deserialize;
use tempfile::TempDir;

use super::layout::{self, Reach};
use super::script;
use crate::support::{Article, Process, program};

/// One line that `record.py` writes.
#[derive(Deserialize)]
pub struct Step {
    pub scene: String,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Post(Post),
    /// Wait until these articles are wherever pushing takes them.
    LetSpread {
        ids: Vec<String>,
    },
}

#[derive(Deserialize)]
pub struct Post {
    pub site: String,
    pub id: String,
    pub group: String,
    control: Option<String>,
    is_local: bool,
    text: String,
    /// Each file's ID, and its content in hex.
    files: BTreeMap<String, String>,
}

impl Post {
    pub fn article(&self) -> Article {
        Article { id: self.id.clone(), group: self.group.clone(), bytes: self.text.clone().into_bytes() }
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, Vec<u8>)> {
        self.files.iter().map(|(id, content)| (id.as_str(), hex::decode(content).expect("a file in hex")))
    }

    pub fn reach(&self) -> Reach {
        Reach::of(&self.group, &self.site, self.is_local)
    }

    fn is_manifest(&self) -> bool {
        self.control.as_deref() == Some("manifest")
    }
}

impl Display for Post {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { id, group, site, .. } = self;
        write!(formatter, "{id} ({} in {group}, from {site})", self.control.as_deref().unwrap_or("post"))
    }
}

pub struct Workload {
    /// The scenes shuffled together, each in its own order.
    pub steps: Vec<Step>,
    withdrawn: BTreeSet<String>,
}

impl Workload {
    pub fn record(seed: u64, rng: &mut StdRng) -> Self {
        let mut scratch = layout::generous_node("scratch");
        scratch.start();
        let directory = TempDir::new().expect("create the clients' directory");
        let mut python = program("python");
        python.arg("-B").arg(script("record.py")).args([seed.to_string(), scratch.address().to_string()]);
        Process::spawn("record.py", python.arg(directory.path())).wait().success();
        let recorded = fs::read_to_string(directory.path().join("steps.jsonl")).expect("read the steps");
        let steps = recorded.lines().map(|line| serde_json::from_str(line).expect("a recorded step"));

        let mut workload = Self { steps: interleave(steps, rng), withdrawn: BTreeSet::new() };
        let articles: Vec<_> = workload.posts().map(Post::article).collect();
        workload.withdrawn = scratch.client().missing(&articles).into_iter().map(str::to_owned).collect();
        assert!(workload.lasting().next().is_some(), "the client made nothing that lasts");
        workload
    }

    /// The steps without the scene with files, and that scene's.
    pub fn acts(&self) -> [Vec<&Step>; 2] {
        self.steps.iter().partition(|step| step.scene != "files").into()
    }

    pub fn posts(&self) -> impl Iterator<Item = &Post> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Post(post) => Some(post),
            Action::LetSpread { .. } => None,
        })
    }

    /// The articles that must be there in the end.
    pub fn lasting(&self) -> impl Iterator<Item = &Post> {
        self.posts().filter(|post| !self.is_withdrawn(post) && !self.is_superseded(post))
    }

    /// Whether a later article cancels, edits or removes it.
    pub fn is_withdrawn(&self, post: &Post) -> bool {
        self.withdrawn.contains(&post.id)
    }

    /// Whether this is a manifest that a later one replaces. The server passes those on; instep need not.
    pub fn is_superseded(&self, post: &Post) -> bool {
        let manifests = self.posts().filter(|other| other.group == post.group && other.is_manifest());
        post.is_manifest() && manifests.last().is_some_and(|current| current.id != post.id)
    }

    pub fn groups(&self) -> BTreeSet<&str> {
        self.posts().map(|post| post.group.as_str()).collect()
    }
}

fn interleave(steps: impl Iterator<Item = Step>, rng: &mut StdRng) -> Vec<Step> {
    let mut scenes = BTreeMap::<String, VecDeque<Step>>::new();
    // One turn for each step, so that a long scene is spread as evenly as a short one.
    let mut turns = Vec::new();
    for step in steps {
        turns.insert(rng.random_range(0..=turns.len()), step.scene.clone());
        scenes.entry(step.scene.clone()).or_default().push_back(step);
    }
    turns.iter().filter_map(|scene| scenes.get_mut(scene)?.pop_front()).collect()
}
