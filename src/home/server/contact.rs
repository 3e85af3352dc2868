//! What is established anew on each connection to home: our login, its terms, and that it has lost nothing.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::config::{NodeConfig, ServerConfig};
use crate::home::{HomeError, Terms};
use crate::nntp::{Greeting, Link};
use crate::protocol::{MessageId, Network, Policy, PublicKey, Wildmat};
use crate::rules::files::FilePolicy;
use crate::runtime::blocking;
use crate::store::{Store, StoreError};

const RECORD: &str = "home";
/// Several answers are kept, since the latest may be about old state, which any backup has.
const VOUCHED_FOR: usize = 8;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Witnessed {
    /// The last article that we saw home accept.
    accepted: Option<MessageId>,
    /// The last articles that we did not fetch because home said that it had them.
    vouched_for: Vec<MessageId>,
    losses: u64,
}

impl Witnessed {
    /// A home that does not know one of these has gone back in time.
    fn witnesses(&self) -> Vec<&MessageId> {
        self.accepted.iter().chain(&self.vouched_for).collect()
    }
}

/// Notes articles that home is known to have.
#[derive(Clone)]
pub(super) struct Witness(Arc<Mutex<Witnessed>>);

impl Witness {
    pub fn saw(&self, latest: Option<&MessageId>) {
        if latest.is_some() {
            self.0.lock().accepted = latest.cloned();
        }
    }

    pub fn vouched_for(&self, id: &MessageId) {
        let ids = &mut self.0.lock().vouched_for;
        if !ids.contains(id) {
            ids.insert(0, id.clone());
            ids.truncate(VOUCHED_FOR);
        }
    }
}

pub(super) struct Contact {
    store: Store,
    engine_key: PublicKey,
    /// Stands in for the policy that a plain server does not state.
    configured: Policy,
    node_config: Option<PathBuf>,
    record: Witness,
    saved: Mutex<Witnessed>,
    /// The terms, and the connection on which they were read.
    confirmed: Mutex<Option<(Arc<Greeting>, Arc<Terms>)>>,
}

impl Contact {
    pub fn load(store: &Store, server: &ServerConfig, engine_key: PublicKey) -> Result<Self, StoreError> {
        let saved: Witnessed = store.get(RECORD)?.unwrap_or_default();
        let record = Witness(Arc::new(Mutex::new(saved.clone())));
        Ok(Self {
            store: store.clone(),
            engine_key,
            configured: Policy {
                max_size: server.max_size,
                retention_days: server.retention_days,
                ..Policy::permissive()
            },
            node_config: server.node_config.clone(),
            record,
            saved: Mutex::new(saved),
            confirmed: Mutex::default(),
        })
    }

    pub fn witness(&self) -> Witness {
        self.record.clone()
    }

    pub fn terms(&self) -> Option<Arc<Terms>> {
        self.confirmed.lock().as_ref().map(|(_, terms)| terms.clone())
    }

    /// Gives the terms, at no cost while the connection lasts. `reading` is the reader's greeting, and `link` reaches the history.
    pub async fn confirm(&self, reading: Arc<Greeting>, link: &Link) -> Result<Arc<Terms>, HomeError> {
        // nnrpd outlives a restart of innd, so only the transit connection shows one.
        let greeting = if reading.is_for_transit { reading.clone() } else { link.greeting().await? };
        if let Some((_, terms)) =
            self.confirmed.lock().as_ref().filter(|(seen, _)| Arc::ptr_eq(seen, &greeting))
        {
            return Ok(terms.clone());
        }
        let mut info = greeting.info.clone();
        let unfit = match greeting.network {
            Network::Unseenet => (!greeting.logged_in).then_some(HomeError::NotAPeer(self.engine_key)),
            Network::Plain => {
                info.policy = self.configured.clone();
                (!greeting.streams).then_some(HomeError::NotAFeeder)
            }
        };
        if let Some(error) = unfit {
            link.hang_up().await;
            return Err(error);
        }
        let before = self.record.0.lock().clone();
        if link.knows(&before.witnesses()).await?.contains(&false) {
            let mut record = self.record.0.lock();
            // Another caller may have found the same loss meanwhile.
            if record.losses == before.losses {
                tracing::warn!("home has lost articles, as after a restore; all peers will be asked again");
                *record = Witnessed { losses: record.losses + 1, ..Witnessed::default() };
            }
        }
        let node = self.read_node_config().await;
        let groups = node.as_ref().and_then(NodeConfig::file_groups).cloned();
        let files = greeting.capabilities.value("UNSEENET-BLOB").map(|max_size| FilePolicy {
            max_size,
            stated: info.blobs,
            groups: groups.unwrap_or_else(Wildmat::everything),
        });
        let terms = Arc::new(Terms {
            network: greeting.network,
            info,
            losses: self.record.0.lock().losses,
            reconciles: greeting.capabilities.reconciles(),
            capabilities: reading.capabilities.clone(),
            files,
            node,
        });
        *self.confirmed.lock() = Some((greeting, terms.clone()));
        Ok(terms)
    }

    /// A node reads its configuration only when it starts, which ends our connection too.
    async fn read_node_config(&self) -> Option<NodeConfig> {
        let path = self.node_config.clone()?;
        let read = blocking(move || NodeConfig::load(&path)).await;
        read.inspect_err(|error| tracing::warn!("going on without `node_config`: {error}")).ok()
    }

    pub async fn save(&self) -> Result<(), HomeError> {
        let record = self.record.0.lock().clone();
        if record != *self.saved.lock() {
            let (store, written) = (self.store.clone(), record.clone());
            blocking(move || store.put(RECORD, &written)).await?;
            *self.saved.lock() = record;
        }
        Ok(())
    }
}
