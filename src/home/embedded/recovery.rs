//! Rebuilding the catalog from the article files, after damage to either.

use rayon::prelude::*;

use crate::protocol::{KeyBound, Kind, Policy, Timestamp, check};
use crate::store::{Catalog, CatalogRecord, Flag, Spool, Store, StoreError};

/// Catalogues every article that is intact. Does nothing unless the catalog was lost.
pub(super) fn rebuild_catalog(
    store: &Store,
    spool: &Spool,
    catalog: &Catalog,
    key_bound: &KeyBound,
    now: Timestamp,
) -> Result<(), StoreError> {
    if !store.is_raised(Flag::CatalogLost)? {
        return Ok(());
    }
    let (policy, mut kept) = (Policy::permissive(), 0);
    for number in spool.numbers()? {
        let segment = spool.segment(number)?;
        let received = segment.modified()?;
        // After damage, part of an article's text can pass for a record, so each article is verified.
        let record = |(location, raw)| {
            let article = check(raw, &policy, key_bound, now).ok()?;
            let is_removal = article.kind() == Kind::Removal;
            let expires = if is_removal { None } else { Some(article.manifest()?.expires?) };
            Some(CatalogRecord {
                id: *article.id().packed()?,
                group: article.group().to_string(),
                location,
                received,
                expires,
            })
        };
        let records: Vec<_> = segment.intact_articles()?.into_par_iter().filter_map(record).collect();
        catalog.forget(number)?;
        catalog.append(&records)?;
        segment.sync()?;
        kept += records.len();
    }
    store.lower(Flag::CatalogLost)?;
    tracing::info!(articles = kept, "rebuilt the catalog from the files of articles");
    store.sync()
}
