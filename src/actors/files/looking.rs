//! Asking home where files stand, and keeping the record of those that it lacks.

use std::collections::HashSet;
use std::sync::Arc;

use crate::actors::context::Context;
use crate::actors::context::READ_AT_ONCE;
use crate::actors::failure::Failure;
use crate::nntp::BlobState;
use crate::protocol::{BlobId, MessageId};
use crate::store::StoreError;

/// A file, and the articles that are known to name it.
pub(super) type Named = (BlobId, Vec<MessageId>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Finding {
    Collecting,
    /// Home is still asking for the file, although its articles are gone.
    Withdrawn,
    Collected,
    /// The operator has refused the file.
    Refused,
    /// Home has no article that names the file.
    Unwanted,
    /// Home has the article, and has stopped asking for the file or never did.
    Missing,
}

pub(super) async fn look(context: &Context, files: &[Named]) -> Result<Vec<Finding>, Failure> {
    let Some(server) = context.home.server() else { return Ok(vec![Finding::Unwanted; files.len()]) };
    let mut findings = Vec::new();
    for files in files.chunks(READ_AT_ONCE) {
        let states = server.blob_states(&files.iter().map(|(id, _)| id).collect::<Vec<_>>()).await?;
        let lacking = files.iter().zip(&states).filter(|(_, state)| **state != BlobState::Held);
        let articles: Vec<_> = lacking.flat_map(|((_, articles), _)| articles).collect();
        let stored = articles.iter().zip(server.stores(&articles).await?);
        let stored: HashSet<_> = stored.filter(|(_, is_stored)| *is_stored).map(|(&id, _)| id).collect();
        findings.extend(files.iter().zip(states).map(|((_, articles), state)| {
            match (state, articles.iter().any(|id| stored.contains(id))) {
                (BlobState::Held, _) => Finding::Collected,
                (BlobState::Refused, _) => Finding::Refused,
                (BlobState::Lacking, false) => Finding::Unwanted,
                (BlobState::Collecting, false) if !articles.is_empty() => Finding::Withdrawn,
                (BlobState::Collecting, _) => Finding::Collecting,
                (BlobState::Lacking, true) => Finding::Missing,
            }
        }));
    }
    Ok(findings)
}

/// Looks at the files, and has the record of missing ones follow.
pub(super) async fn look_and_record(
    context: &Arc<Context>,
    files: Vec<Named>,
) -> Result<Vec<(BlobId, Finding)>, Failure> {
    let findings = look(context, &files).await?;
    let ended = files.iter().zip(&findings).filter(|(_, finding)| **finding != Finding::Collecting);
    let change = |((id, articles), &finding): (&Named, _)| {
        (id.clone(), articles.first().cloned().filter(|_| finding == Finding::Missing))
    };
    record_missing(context, ended.map(change).collect()).await;
    Ok(files.into_iter().map(|(id, _)| id).zip(findings).collect())
}

/// Strikes out the missing files that home has got since, or no longer needs.
pub(super) async fn check_missing(context: &Arc<Context>) -> Result<(), Failure> {
    let read = |context: &Context| {
        context.tables.missing_files.all().map(|row| row.map(|(id, (by, _))| (id, vec![by]))).collect()
    };
    look_and_record(context, context.on_disk(read).await?).await.map(drop)
}

/// Records each file as missing from this article, or with None as not missing.
pub(super) async fn record_missing(context: &Arc<Context>, changes: Vec<(BlobId, Option<MessageId>)>) {
    let write = |Context { tables, clock, .. }: &Context, changes: Vec<(BlobId, Option<MessageId>)>| {
        for (id, article) in changes {
            if tables.missing_files.contains(&id)? != article.is_some() {
                article.iter().for_each(|article| tracing::info!(%article, file = %id, "a file is missing"));
                tables.missing_files.set([(&id, article.map(|article| (article, clock.now())).as_ref())])?;
            }
        }
        Ok::<_, StoreError>(())
    };
    if !changes.is_empty() {
        // A store that fails here is opened anew, which logs the cause.
        let _ = context.on_disk(move |context| write(context, changes)).await;
    }
}
