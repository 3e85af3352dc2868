//! All that can be read at a node, without article numbers and order, which are each node's own.

use std::collections::{BTreeMap, BTreeSet};

use super::workload::{Post, Workload};
use crate::support::{Client, Node, Reply, Request};

/// The lines of the answer to each question.
pub struct View(BTreeMap<String, BTreeSet<String>>);

impl View {
    pub fn of(node: &Node, workload: &Workload) -> Self {
        // The one intended difference: instep does not carry a manifest that is already superseded.
        let superseded: BTreeSet<_> = workload
            .posts()
            .filter(|post| workload.is_superseded(post))
            .map(|post| post.id.as_str())
            .collect();
        let mut answers = BTreeMap::new();
        let mut note = |question: &str, lines: Vec<String>| {
            answers.insert(question.to_owned(), lines.into_iter().collect());
        };

        // A peer gets the stored octets, where a reader's copy has its article number added.
        let mut peer = node.client();
        for post in workload.posts() {
            let question = format!("ARTICLE {}", post.id);
            let reply = peer.command(&question);
            let answer = match reply.code() {
                220 if reply.data() != post.article().bytes => format!("other octets: {:?}", reply.lines()),
                220 | 430 if superseded.contains(post.id.as_str()) => continue,
                220 => format!("the very octets of {post}"),
                _ => reply.status,
            };
            note(&question, vec![answer]);
        }

        let mut reader = Client::connect(node.address());
        // A node that was still collecting a file when its post was cancelled keeps that until its next sweep.
        for (id, _) in workload.lasting().flat_map(Post::files) {
            let question = format!("BLOB {id}");
            note(&question, vec![reader.command(&question).status]);
        }
        note("LIST ACTIVE", column(&reader.command("LIST ACTIVE").expect(215), 0));
        note("LIST NEWSGROUPS", reader.command("LIST NEWSGROUPS").expect(215).lines());
        note("XUN-RECONCILE", reader.items().into_values().collect());
        for group in workload.groups() {
            let question = format!("GROUP {group}");
            let reply = reader.command(&question);
            if reply.code() == 211 {
                let mut ids = column(&reader.command("HDR Message-ID 1-").expect(225), 1);
                ids.retain(|id| !superseded.contains(id.as_str()));
                note(&question, [vec!["211".to_owned()], ids].concat());
            } else {
                note(&question, vec![reply.expect(411).status]);
            }
        }
        let groups: String = workload.groups().iter().map(|group| format!("{group}\r\n")).collect();
        let manifests = reader.send(&Request::block("XUN-MANIFESTS", groups)).expect(296).to_bytes();
        let manifests = String::from_utf8_lossy(&manifests);
        let statuses = manifests.lines().filter(|line| line.starts_with("220 ") || line.starts_with("411 "));
        note("XUN-MANIFESTS", statuses.map(str::to_owned).collect());
        Self(answers)
    }

    /// Describes each answer in which `twin` departs from this view.
    pub fn differences(&self, twin: &Self) -> Vec<String> {
        let nothing = BTreeSet::new();
        let questions: BTreeSet<_> = self.0.keys().chain(twin.0.keys()).collect();
        let difference = |question: &String| {
            let [ours, theirs] = [self, twin].map(|view| view.0.get(question).unwrap_or(&nothing));
            (ours != theirs).then(|| {
                format!(
                    "{question}: only natively {:?}; only through instep {:?}",
                    ours - theirs,
                    theirs - ours
                )
            })
        };
        questions.into_iter().filter_map(difference).collect()
    }
}

fn column(reply: &Reply, index: usize) -> Vec<String> {
    let word = |line: &String| line.split_whitespace().nth(index).expect("another word").to_owned();
    reply.lines().iter().map(word).collect()
}
