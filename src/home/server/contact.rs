//! What is established anew on each connection to home: our login, its terms, and that it has lost nothing.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::home::{HomeError, Terms};
use crate::nntp::{Greeting, Link};
use crate::protocol::{MessageId, PublicKey};
use crate::runtime::blocking;
use crate::store::{Store, StoreError};

const RECORD: &str = "home";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    /// The last article that we saw home accept. A home that does not know it has gone back in time.
    witness: Option<MessageId>,
    losses: u64,
}

/// Notes the articles that home accepts.
#[derive(Clone)]
pub(super) struct Witness(Arc<Mutex<Record>>);

impl Witness {
    pub fn saw(&self, latest: Option<&MessageId>) {
        if latest.is_some() {
            self.0.lock().witness = latest.cloned();
        }
    }
}

pub(super) struct Contact {
    store: Store,
    engine_key: PublicKey,
    record: Witness,
    saved: Mutex<Record>,
    /// The terms, and the connection on which they were read.
    confirmed: Mutex<Option<(Arc<Greeting>, Arc<Terms>)>>,
}

impl Contact {
    pub fn load(store: &Store, engine_key: PublicKey) -> Result<Self, StoreError> {
        let saved: Record = store.get(RECORD)?.unwrap_or_default();
        let record = Witness(Arc::new(Mutex::new(saved.clone())));
        Ok(Self {
            store: store.clone(),
            engine_key,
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

    /// Costs nothing while the connection lasts.
    pub async fn confirm(&self, link: &Link) -> Result<Arc<Terms>, HomeError> {
        let greeting = link.greeting().await?;
        if let Some((_, terms)) =
            self.confirmed.lock().as_ref().filter(|(seen, _)| Arc::ptr_eq(seen, &greeting))
        {
            return Ok(terms.clone());
        }
        if !greeting.logged_in {
            link.hang_up().await;
            return Err(HomeError::NotAPeer(self.engine_key));
        }
        let witness = self.record.0.lock().witness.clone();
        if let Some(id) = &witness
            && link.knows(&[id]).await? == [false]
        {
            let mut record = self.record.0.lock();
            if record.witness == witness {
                tracing::warn!("home has lost articles, as after a restore; all peers will be asked again");
                *record = Record { witness: None, losses: record.losses + 1 };
            }
        }
        let terms = Arc::new(Terms {
            info: greeting.info.clone(),
            losses: self.record.0.lock().losses,
            largest_blob: greeting.capabilities.value("UNSEENET-BLOB"),
        });
        *self.confirmed.lock() = Some((greeting, terms.clone()));
        Ok(terms)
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
