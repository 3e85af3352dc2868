//! The checks of a plain server, whose remedies name INN's files.

use super::{Check, clock, newnews_is_off};
use crate::actors::{Context, FeedEvidence, Peer};
use crate::config::ServerConfig;
use crate::home::Terms;
use crate::nntp::{Greeting, Mode, escaped};

pub(super) fn home(
    context: &Context,
    server: &ServerConfig,
    terms: &Terms,
    evidence: Option<FeedEvidence>,
) -> Vec<Check> {
    let software = escaped(&terms.info.software);
    let mut checks =
        vec![Check::ok("home", format!("{software} at {} lets the engine read and feed it", server.address))];
    if !terms.capabilities.has("NEWNEWS") && !context.feed_decides() {
        checks.push(newnews_is_off("home", ALLOW_NEWNEWS));
    }
    checks.push(feed(context, evidence));
    checks
}

const ALLOW_NEWNEWS: &str =
    "INN needs `allownewnews: true` in inn.conf, and N in any `access` of readers.conf";

fn feed(context: &Context, evidence: Option<FeedEvidence>) -> Check {
    let warning = |finding, remedy| Check::warning("home's feed", finding, remedy);
    if !context.feed_decides() {
        warning(
            "innfeed cannot log in, so new articles may wait 15 minutes, and only `groups` limits what is sent",
            "set `listen`, and `feed_password` under [home]",
        )
    } else if evidence.is_none() {
        warning(
            "the daemon is not running, so innfeed spools what is to be sent",
            "start `instep run`, and ask again",
        )
    } else if evidence.is_some_and(|evidence| evidence.last_offer.is_none()) {
        warning(
            "it has offered nothing yet, and only what it offers is sent",
            "post an article; if this stays, check newsfeeds and innfeed.conf",
        )
    } else {
        Check::ok("home's feed", "home offers its new articles")
    }
}

/// Tries each mode that we use with the peer.
pub(super) async fn peer(context: &Context, peer: &Peer, subject: &str) -> Vec<Check> {
    let mut checks = Vec::new();
    for (mode, is_used) in [(Mode::Reader, peer.config.is_pulled()), (Mode::Transit, peer.config.is_fed())] {
        if is_used {
            match (peer.endpoint(mode).open().await, mode) {
                (Ok((_, greeting)), Mode::Reader) => {
                    checks.extend([reading(&greeting, subject), clock(context, &greeting, subject)]);
                }
                (Ok((_, greeting)), Mode::Transit) => checks.push(feeding(&greeting, subject)),
                (Err(error), _) => return [checks, vec![super::unreachable(subject, error)]].concat(),
            }
        }
    }
    checks
}

fn reading(greeting: &Greeting, subject: &str) -> Check {
    if greeting.capabilities.has("NEWNEWS") {
        Check::ok(subject, "it lets us read, and lists its new articles")
    } else {
        newnews_is_off(subject, &format!("ask its operator to allow it, or set pull = \"\". {ALLOW_NEWNEWS}"))
    }
}

fn feeding(greeting: &Greeting, subject: &str) -> Check {
    match (greeting.logged_in, greeting.streams) {
        (true, true) => Check::ok(subject, "it takes our articles, and streams"),
        (true, false) => Check::ok(subject, "it takes our articles, by IHAVE"),
        (false, _) => Check::failed(
            subject,
            "it does not take us for a peer, so nothing is sent",
            "ask its operator to list our address in incoming.conf, check `password`, or set groups = \"\"",
        ),
    }
}
