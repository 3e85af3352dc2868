//! Leaving out of a batch what need not be downloaded.

use std::sync::atomic::Ordering;

use super::pull::{Pull, Wanted};
use crate::actors::failure::Failure;
use crate::rules::Outcome;
use crate::rules::inbound::Route;

/// Moves to `done` what home has received since it was listed.
pub(super) async fn by_history(
    pull: &Pull,
    wanted: &mut Vec<Wanted>,
    done: &mut Vec<(Wanted, Outcome)>,
) -> Result<(), Failure> {
    let home = &pull.intake.context.home;
    let listed: Vec<_> = wanted.iter().filter(|it| it.difference.is_none()).map(|it| &it.id).collect();
    let mut known = if listed.is_empty() { Vec::new() } else { home.knows(&listed).await? }.into_iter();
    let index = home.index().read();
    let is_held = |wanted: &mut Wanted| match &mut wanted.difference {
        Some(difference) => {
            difference.ours = index.get(difference.key).cloned();
            difference.ours == difference.theirs
        }
        None => known.next() == Some(true),
    };
    done.extend(wanted.extract_if(.., is_held).map(|wanted| (wanted, Outcome::Duplicate)));
    Ok(())
}

/// Moves to `done` what one header shows that we would refuse.
pub(super) async fn by_headers(pull: &Pull, wanted: &mut Vec<Wanted>, done: &mut Vec<(Wanted, Outcome)>) {
    if !pull.tells_headers.load(Ordering::Relaxed) {
        return;
    }
    let (sender, theirs) = (pull.peer.sender(), &pull.greeting.info.policy);
    let refuses_groups = pull.intake.rules(&pull.terms).refuses_some_groups(sender, theirs);
    let refuses_posts = pull.terms.info.policy.state_only && !theirs.state_only;
    // Where we hold another version, only the article can show whether to offer ours.
    let asks_group = |wanted: &Wanted| {
        (refuses_groups || wanted.route == Route::ListedAsControl)
            && wanted.difference.as_ref().is_none_or(|difference| difference.ours.is_none())
    };
    let asks_kind = |wanted: &Wanted| refuses_posts && wanted.difference.is_none();
    let of_group: Vec<_> = wanted.iter().filter(|it| asks_group(it)).map(|it| &it.id).collect();
    let of_kind: Vec<_> = wanted.iter().filter(|it| asks_kind(it)).map(|it| &it.id).collect();
    let Ok((groups, kinds)) = futures::try_join!(
        pull.link.headers("HDR Newsgroups", &of_group),
        pull.link.headers("HDR Control", &of_kind)
    ) else {
        return pull.tells_headers.store(false, Ordering::Relaxed);
    };
    let (rules, mut groups, mut kinds) =
        (pull.intake.rules(&pull.terms), groups.into_iter(), kinds.into_iter());
    wanted.retain(|wanted| {
        let group = if asks_group(wanted) { groups.next().flatten() } else { None };
        let kind = if asks_kind(wanted) { kinds.next().flatten() } else { None };
        let by_group = group.and_then(|header| rules.prefilter_groups(sender, &wanted.route, &header).err());
        let reason = by_group.or_else(|| rules.prefilter_control(&kind?).err());
        done.extend(reason.map(|reason| (wanted.clone(), Outcome::Declined(reason))));
        reason.is_none()
    });
}
