//! What home lacks for an article: its author's `ripe@`, its group's manifest, or a closed group's key update.

use std::collections::HashSet;

use crate::actors::context::Context;
use crate::home::{HomeError, Terms};
use crate::protocol::{Article, GroupId, Kind, Refusal};
use crate::rules::{Outcome, Reason};

/// The groups on whose manifests an article depends, as far as home carries them.
fn prerequisites(context: &Context, terms: &Terms, article: &Article) -> impl Iterator<Item = GroupId> {
    let ripe = article.ripe_group().filter(|_| article.kind() != Kind::Removal);
    let own = terms.network.prerequisite(article).cloned();
    ripe.into_iter()
        .chain(own)
        .filter(|group| terms.info.policy.carries(group, &context.config.key_bound_names).is_ok())
}

/// Takes out of `order` the articles for which the index shows a manifest to be missing, and names those.
pub(super) fn known_missing(
    context: &Context,
    terms: &Terms,
    articles: &[Article],
    order: &mut Vec<usize>,
) -> Vec<(usize, Vec<GroupId>)> {
    let index = context.home.index().read();
    let (mut going_in, mut missing) = (HashSet::new(), Vec::new());
    order.retain(|&at| {
        let article = &articles[at];
        let is_missing = |group: &GroupId| {
            context.config.key_bound_names.contains(group)
                && !going_in.contains(group)
                && index.get(group.into()).is_none()
        };
        let groups: Vec<_> = prerequisites(context, terms, article).filter(is_missing).collect();
        if !groups.is_empty() {
            missing.push((at, groups));
            return false;
        }
        going_in.extend(article.manifest().map(|_| article.group()));
        true
    });
    missing
}

/// For each article that home turned down, the groups whose manifest or keys it lacks or has in too old a
/// version.
///
/// Home is asked only after a refusal, so that articles which go in at once cost no lookup.
pub(super) async fn diagnose(
    context: &Context,
    terms: &Terms,
    judged: Vec<(&Article, Outcome)>,
) -> Result<Vec<Vec<GroupId>>, HomeError> {
    let suspects = |&(article, outcome): &(&Article, Outcome)| -> Vec<_> {
        use Refusal::{Postage, Ripening, Unripened};
        match outcome {
            Outcome::Declined(
                Reason::Deferred | Reason::Rejected | Reason::Refused(Unripened | Ripening | Postage),
            ) => prerequisites(context, terms, article).collect(),
            _ => Vec::new(),
        }
    };
    let mut causes: Vec<_> = judged.iter().map(suspects).collect();
    if causes.iter().any(|groups| !groups.is_empty()) {
        let held = context.home.manifests_of(causes.concat()).await?;
        for (groups, (article, _)) in causes.iter_mut().zip(judged) {
            let lacks_keys = groups.contains(article.group()) && lacks_keys(context, article).await?;
            groups.retain(|group| match held.get(group) {
                None => true,
                Some(_) if group == article.group() => lacks_keys,
                Some(ripe) => !article.is_ripened_by(ripe),
            });
        }
    }
    Ok(causes)
}

/// Whether the article is a closed group's post from an epoch that home has not reached.
async fn lacks_keys(context: &Context, article: &Article) -> Result<bool, HomeError> {
    let epoch = article.epoch().filter(|_| article.kind() == Kind::Other);
    let (Some(epoch), Some(server)) = (epoch, context.home.server()) else { return Ok(false) };
    Ok(server.key_updates(article.group(), epoch).await?.iter().all(|(held, _)| *held < epoch))
}
