//! Why an article or a group is, or is not, where one would expect it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::files::FileStanding;
use super::reporter::Reporter;
use crate::actors::{Context, Failure, sharing};
use crate::home::{GroupState, HomeError};
use crate::protocol::{GroupId, MessageId, Timestamp};
use crate::reconcile::Key;
use crate::rules::{Entry, Outcome, Reason};
use crate::store::{Direction, Ledger, StoreError};

/// How [`Explanation::remark`] begins when it is not known whether home holds the article.
pub const UNASKED: &str = "home could not be asked";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Topic {
    Article(MessageId),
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Explanation {
    /// The article that home holds: the one asked about, or the group's current manifest.
    pub held: Option<MessageId>,
    /// The peer from which the engine took it, if that was within the last week.
    pub source: Option<String>,
    /// When the engine first saw it, if that was within the last week.
    pub arrived: Option<Timestamp>,
    /// What else home says.
    pub remark: Option<String>,
    /// Where it stands with each peer that it has not crossed to or from.
    pub peers: Vec<Whereabouts>,
    pub files: Vec<FileStanding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whereabouts {
    pub peer: String,
    pub direction: Direction,
    pub id: MessageId,
    /// `queued`, `deferred` or `refused`.
    pub state: String,
    /// The reason's label, as in metrics.
    pub reason: String,
    pub explanation: String,
    /// When it was last tried, or else first known.
    pub at: Timestamp,
    pub next_try: Option<Timestamp>,
}

impl Reporter {
    /// Looks `topic` up at home and in the ledgers. The ledgers are read even if home is down.
    pub async fn why(&self, topic: Topic) -> Result<Explanation, StoreError> {
        let (held, remark) = at_home(&self.context, &topic)
            .await
            .unwrap_or_else(|error| (None, Some(format!("{UNASKED} ({error})"))));
        let withheld = match &held {
            Some(id) => self.withheld(id).await.unwrap_or_default(),
            None => Vec::new(),
        };
        let files = match &topic {
            Topic::Article(id) => self.files_of(id).await.unwrap_or_default(),
            Topic::Group(_) => Vec::new(),
        };
        let all_peers = self.peers.all();
        let explain = move |context: &Context| {
            let arrival = held.as_ref().map_or(Ok(None), |id| context.tables.arrivals.get(id))?;
            let (arrived, source) = (arrival.as_ref().map(|it| it.at), arrival.and_then(|it| it.source));
            let mut peers = Vec::new();
            for peer in all_peers {
                for direction in [Direction::In, Direction::Out] {
                    let entries = entries(peer.ledger(direction), &topic, held.as_ref())?;
                    peers.extend(
                        entries.into_iter().map(|it| Whereabouts::of(&peer.config.name, direction, it)),
                    );
                }
            }
            for kept in withheld.into_iter().filter(|kept| source.as_ref() != Some(&kept.peer)) {
                if !peers.iter().any(|other| other.peer == kept.peer && other.direction == Direction::Out) {
                    peers.push(Whereabouts { at: arrived.unwrap_or(kept.at), ..kept });
                }
            }
            Ok(Explanation { held, source, arrived, remark, peers, files })
        };
        self.context.on_disk(explain).await
    }

    /// The peers from which a rule keeps one of home's articles. That is worked out anew, and not stored.
    async fn withheld(&self, id: &MessageId) -> Result<Vec<Whereabouts>, Failure> {
        let context = &self.context;
        let Some(Ok(article)) = context.home.parsed(&[id]).await?.pop() else { return Ok(Vec::new()) };
        let manifest = context.home.manifests_of(vec![article.group().clone()]).await?.into_values().next();
        let not_fed =
            sharing::released(context, vec![id.clone()]).await?.is_empty().then_some(Reason::NotFed);
        let (mut found, now) = (Vec::new(), context.clock.now());
        for peer in self.peers.all().iter().filter(|peer| peer.config.is_fed()) {
            let carried = sharing::carried_groups(peer, std::slice::from_ref(&article)).await?;
            let recipient = peer.recipient(context.network());
            let verdict = recipient.may_get(&article, manifest.as_ref(), &|name| carried.contains(name));
            let reason = verdict.err().filter(|reason| !reason.is_undecided()).or(not_fed);
            let entry = reason.map(|reason| Entry::queued(id.clone(), now, now).after_try(reason, now, None));
            found.extend(entry.map(|entry| Whereabouts::of(&peer.config.name, Direction::Out, entry)));
        }
        Ok(found)
    }
}

/// The article that home holds for the topic, or else what home says of it.
async fn at_home(context: &Context, topic: &Topic) -> Result<(Option<MessageId>, Option<String>), HomeError> {
    let Context { home, config, .. } = context;
    let remark = match topic {
        Topic::Article(id) => {
            let unread = home.articles(&[id], None).await?.pop().and_then(Result::err);
            match unread.map(|unread| (unread.outcome, unread.error)) {
                Some((_, Some(error))) => return Err(HomeError::Showing(error)),
                Some((Outcome::Missing, _)) => (home.knows(&[id]).await? == [true])
                    .then(|| "home has had it, but it has expired or was withdrawn".into()),
                _ => return Ok((Some(id.clone()), None)),
            }
        }
        Topic::Group(group) => match home.manifests(std::slice::from_ref(group)).await?.pop().flatten() {
            Some((id, _)) => return Ok((Some(id), None)),
            None if home.group(group).await? == GroupState::Removed => {
                Some("its owner has removed the group".into())
            }
            None => {
                let refusal = home.terms().await?.info.policy.carries(group, &config.key_bound_names).err();
                refusal.map(|refusal| format!("home's policy refuses it ({}): {refusal}", refusal.label()))
            }
        },
    };
    Ok((None, remark))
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

impl Whereabouts {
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
            // Such an article goes when its files have come, whatever its entry says.
            next_try: entry.due().filter(|_| entry.reason() != Reason::AwaitsFiles),
            id: entry.id,
        }
    }
}
