//! Why an article or a group is, or is not, where one would expect it.

use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Failure, Shared};
use crate::home::{GroupState, HomeError, NotRead};
use crate::protocol::{GroupId, MessageId, Timestamp};
use crate::reconcile::Key;
use crate::rules::{Entry, Reason};
use crate::store::{Direction, Ledger, StoreError};

/// How [`Explanation::remark`] begins when it is not known whether home holds the article.
pub const UNASKED: &str = "home could not be asked";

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
        let unanswered =
            |error| Explanation { remark: Some(format!("{UNASKED} ({error})")), ..Explanation::default() };
        let mut explanation = self.at_home(&topic).await.unwrap_or_else(unanswered);
        let withheld = match &explanation.held {
            Some(id) => self.withheld(id).await.unwrap_or_default(),
            None => Vec::new(),
        };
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
            for mut standing in withheld {
                let has_entry =
                    |other: &Standing| other.peer == standing.peer && other.direction == Direction::Out;
                if !explanation.peers.iter().any(has_entry)
                    && explanation.source.as_ref() != Some(&standing.peer)
                {
                    standing.at = explanation.arrived.unwrap_or(standing.at);
                    explanation.peers.push(standing);
                }
            }
            Ok(explanation)
        })
        .await
    }

    /// The peers from which a rule keeps one of home's articles. That is worked out anew, and not stored.
    async fn withheld(self: &Arc<Self>, id: &MessageId) -> Result<Vec<Standing>, Failure> {
        let Some(Ok(article)) = self.home.parsed(&[id]).await?.pop() else { return Ok(Vec::new()) };
        let manifest = self.home.manifests_of([article.group().clone()]).await?.into_values().next();
        let is_fed = !self.shareable(vec![id.clone()]).await?.is_empty();
        let (mut standings, now) = (Vec::new(), self.clock.now());
        for peer in self.peers().iter().filter(|peer| !peer.config.groups.is_nothing()) {
            let carried = self.carried_groups(peer, std::slice::from_ref(&article)).await?;
            let verdict = peer
                .recipient(self.network())
                .may_get(&article, manifest.as_ref(), &|name| carried.contains(name));
            let reason =
                verdict.err().filter(|reason| !reason.is_undecided()).or((!is_fed).then_some(Reason::NotFed));
            let entry = reason.map(|reason| Entry::queued(id.clone(), now, now).after_try(reason, now, None));
            standings.extend(entry.map(|entry| Standing::of(&peer.config.name, Direction::Out, entry)));
        }
        Ok(standings)
    }

    async fn at_home(&self, topic: &Topic) -> Result<Explanation, HomeError> {
        let (held, remark) = match topic {
            Topic::Article(id) => match self.home.articles(&[id]).await?.pop() {
                Some(Ok(_) | Err(NotRead::Refused(_))) => (Some(id.clone()), None),
                Some(Err(NotRead::Failed(_, error))) => return Err(HomeError::Showing(error)),
                Some(Err(NotRead::Gone)) | None => (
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
        let state = match entry.reason() {
            Reason::Queued => "queued",
            reason if reason.is_undecided() || reason == Reason::HeldBack => "deferred",
            _ => "refused",
        };
        Self {
            peer: peer.to_owned(),
            direction,
            state: state.to_owned(),
            reason: entry.reason().label().to_owned(),
            explanation: entry.reason().to_string(),
            at: entry.tried().unwrap_or(entry.since()),
            next_try: entry.due(),
            id: entry.id,
        }
    }
}
