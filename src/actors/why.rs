//! Why an article or a group is, or is not, where one would expect it.

use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Shared;
use crate::home::{GroupState, HomeError};
use crate::protocol::{GroupId, MessageId, Timestamp};
use crate::reconcile::Key;
use crate::store::{Direction, Entry, Ledger, Reason, StoreError};

/// What is asked about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Topic {
    /// One article.
    Article(MessageId),
    /// A group's manifest.
    Group(GroupId),
}

impl FromStr for Topic {
    type Err = &'static str;

    /// A Message-ID may come without the angle brackets, which shells take for their own.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let article =
            || text.parse().or_else(|_| format!("<{text}>").parse()).ok().filter(|_| text.contains('@'));
        let topic = GroupId::parse(text).map(Self::Group).or_else(|| article().map(Self::Article));
        topic.ok_or(
            "write a Message-ID such as '<abc@unseenet>', or a Group ID such as profile@ojxnju7u42qouipa",
        )
    }
}

/// All that is known about a [`Topic`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Explanation {
    /// The article that home holds: the one asked about, or the group's current manifest.
    pub held: Option<MessageId>,
    /// The peer from which the engine took it, if that was within the last week.
    pub source: Option<String>,
    /// When the engine first saw it, likewise.
    pub arrived: Option<Timestamp>,
    /// What else home says.
    pub remark: Option<String>,
    /// Its standing with each peer that it has not crossed to or from.
    pub peers: Vec<Standing>,
}

/// One article's standing with one peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    /// The peer.
    pub peer: String,
    /// Which way the article was to go.
    pub direction: Direction,
    /// The article.
    pub id: MessageId,
    /// `queued`, `deferred` or `refused`.
    pub state: String,
    /// The reason's label, as in metrics.
    pub reason: String,
    /// The reason in words.
    pub explanation: String,
    /// When it was last tried, or else first known.
    pub at: Timestamp,
    /// When it is tried next.
    pub next_try: Option<Timestamp>,
}

impl Shared {
    /// Looks `topic` up at home and in the ledgers. The ledgers still speak if home is down.
    pub async fn why(self: &Arc<Self>, topic: Topic) -> Result<Explanation, StoreError> {
        let unanswered = |error| Explanation {
            remark: Some(format!("home could not be asked ({error})")),
            ..Explanation::default()
        };
        let mut explanation = self.at_home(&topic).await.unwrap_or_else(unanswered);
        self.on_disk(move |shared| {
            if let Some(arrival) =
                explanation.held.as_ref().map(|id| shared.arrivals.get(id)).transpose()?.flatten()
            {
                (explanation.source, explanation.arrived) = (arrival.source, Some(arrival.at));
            }
            for peer in shared.peers() {
                for (direction, ledger) in [(Direction::In, &peer.inbound), (Direction::Out, &peer.outbound)]
                {
                    let entries = entries(ledger, &topic, explanation.held.as_ref())?;
                    explanation.peers.extend(
                        entries.into_iter().map(|entry| Standing::of(&peer.config.name, direction, entry)),
                    );
                }
            }
            Ok(explanation)
        })
        .await
    }

    async fn at_home(&self, topic: &Topic) -> Result<Explanation, HomeError> {
        let (held, remark) = match topic {
            Topic::Article(id) => match self.home.articles(&[id]).await?.pop().flatten() {
                Some(_) => (Some(id.clone()), None),
                None => (
                    None,
                    (self.home.knows(&[id]).await? == [true])
                        .then(|| "home has had it, but it has expired or was withdrawn".into()),
                ),
            },
            Topic::Group(group) => {
                match self.home.manifests(std::slice::from_ref(group)).await?.pop().flatten() {
                    Some((id, _)) => (Some(id), None),
                    None if self.home.group(group).await? == GroupState::Removed => {
                        (None, Some("its owner has removed the group".into()))
                    }
                    None => {
                        let refusal = self
                            .home
                            .terms()
                            .await?
                            .info
                            .policy
                            .carries(group, &self.config.key_bound_names)
                            .err();
                        (
                            None,
                            refusal.map(|refusal| {
                                format!("home's policy refuses it ({}): {refusal}", refusal.label())
                            }),
                        )
                    }
                }
            }
        };
        Ok(Explanation { held, remark, ..Explanation::default() })
    }
}

fn entries(ledger: &Ledger, topic: &Topic, held: Option<&MessageId>) -> Result<Vec<Entry>, StoreError> {
    match topic {
        Topic::Article(id) => Ok(ledger.get(id)?.into_iter().collect()),
        Topic::Group(group) => {
            let key = Key::from(group);
            let is_about = |entry: &Entry| {
                Some(&entry.id) == held
                    || entry.difference.as_ref().is_some_and(|difference| difference.key == key)
            };
            ledger.entries().filter(|entry| entry.as_ref().map_or(true, is_about)).collect()
        }
    }
}

impl Standing {
    fn of(peer: &str, direction: Direction, entry: Entry) -> Self {
        let state = match entry.reason {
            Reason::Queued => "queued",
            Reason::Deferred | Reason::SetAside | Reason::HeldBack => "deferred",
            _ => "refused",
        };
        Self {
            peer: peer.to_owned(),
            direction,
            id: entry.id,
            state: state.to_owned(),
            reason: entry.reason.label().to_owned(),
            explanation: entry.reason.to_string(),
            at: entry.tried.unwrap_or(entry.since),
            next_try: entry.due,
        }
    }
}
