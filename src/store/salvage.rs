//! Copying from a damaged store what is still readable and cannot be fetched again.

use std::fs;
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use super::{Direction, FORMAT_NAME, Flag, Ledger, Store, StoreError};
use super::{database, decode, directory, migration, roster, spool, tables};

/// Salvages the damaged stores that still need it. After a crash, the next opening repeats this.
pub(super) fn run(store: &Store) -> Result<(), StoreError> {
    for damaged in store.0.directory.unsalvaged() {
        link_articles(store, &damaged)?;
        // sled reports some kinds of damage by a failed assertion.
        let copied = catch_unwind(AssertUnwindSafe(|| copy_trees(store, &damaged)));
        if copied.unwrap_or(Ok(None))? == Some(1) {
            migration::from_format_1(store)?;
        }
        let mut offers = 0;
        for (direction, slot) in store.ledger_names() {
            let ledger = Ledger::open(store, &slot, direction)?;
            ledger.mend()?;
            offers += ledger.totals().backlog();
        }
        store.raise(Flag::OffersLost)?;
        store.sync()?;
        directory::mark_salvaged(&damaged)?;
        tracing::info!(offers, "took over the offers that the damaged store still had");
    }
    Ok(())
}

/// Hard-links the article files, since copies of millions of articles might not fit on the disk.
fn link_articles(store: &Store, damaged: &Path) -> Result<(), StoreError> {
    let Ok(files) = fs::read_dir(damaged.join(spool::DIRECTORY)) else { return Ok(()) };
    let target = store.path(spool::DIRECTORY);
    fs::create_dir_all(&target)?;
    for file in files.flatten() {
        match fs::hard_link(file.path(), target.join(file.file_name())) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
    }
    directory::sync_all_in(&target)?;
    store.raise(Flag::CatalogLost)
}

/// Copies the wanted trees, and returns the old format if readable. Only the new store's failures are errors.
fn copy_trees(store: &Store, damaged: &Path) -> Result<Option<u32>, StoreError> {
    let Ok(old) = database::open_unchecked(damaged) else { return Ok(None) };
    let backlogs = format!("{}/", Direction::Out.label());
    let is_wanted =
        |name: &str| name.starts_with(&backlogs) || name == roster::TREE || tables::SALVAGED.contains(&name);
    for name in old.tree_names() {
        let Some(name) = str::from_utf8(&name).ok().filter(|name| is_wanted(name)) else { continue };
        let (Ok(from), to) = (old.open_tree(name), store.tree(name)?) else { continue };
        for (key, value) in from.iter().map_while(Result::ok) {
            store.write(|| Ok(to.insert(key, value)?))?;
        }
    }
    Ok(old.get(FORMAT_NAME).ok().flatten().and_then(|format| decode(&format).ok()))
}
