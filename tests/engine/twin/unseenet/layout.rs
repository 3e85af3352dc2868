//! The line a - b - c: each node's settings, and how far they let an article go.

use std::collections::BTreeSet;

use super::script;
use crate::support::{Node, Peer};

pub const SITES: [&str; 3] = ["a", "b", "c"];

/// One direction between two neighbours. Each list holds the beginnings of the Group IDs that it leaves out.
struct Route {
    from: &'static str,
    to: &'static str,
    /// The sender's `groups`.
    unsent: &'static [&'static str],
    /// The receiver's `pull`.
    unpulled: &'static [&'static str],
    /// The receiver's `accept`.
    unaccepted: &'static [&'static str],
}

/// A node asks for files only where it may send, so `fetched.*` is unsent in one direction alone.
const ROUTES: [Route; 4] = [
    Route { from: "a", to: "b", unsent: &["pulled.", "fetched."], unpulled: &["pushed."], unaccepted: &[] },
    Route { from: "b", to: "a", unsent: &["pulled."], unpulled: &["pushed."], unaccepted: &["unwanted."] },
    Route {
        from: "b",
        to: "c",
        unsent: &["pulled.", "fetched.", "inner."],
        unpulled: &["pushed.", "inner."],
        unaccepted: &[],
    },
    // Here `inner.*` may be sent, so that the two directions cannot be mistaken for each other.
    Route { from: "c", to: "b", unsent: &["pulled."], unpulled: &["pushed.", "inner."], unaccepted: &[] },
];

/// The part of a Group ID that makes the nodes carry its files. They send these groups themselves, too.
pub const WITH_FILES: &str = ".files@";

/// The site that keeps the server's default of refusing avatars and sites, and that has `excludes`.
const CHOOSY_SITE: &str = "c";
const REFUSED_BY_THE_CHOOSY: [&str; 3] = ["avatar@", "site@", "excluded."];

/// A stopped node that takes every kind of article.
pub fn generous_node(name: &str) -> Node {
    let mut node = Node::new(name);
    node.launch_with(&["-B", &script("launcher.py")]).set("node.min_ripe", 0);
    node.carry_files().set("blobs.groups", format!("*{WITH_FILES}*"));
    node.set("node.avatars", "accept").set("node.sites", "accept").set("node.pull_interval", 3);
    node
}

/// A site's stopped node, as yet without peers.
pub fn node(site: &str) -> Node {
    let mut node = generous_node(site);
    if site == CHOOSY_SITE {
        node.set("node.avatars", "refuse").set("node.sites", "refuse").set("node.excludes", "excluded.*");
    }
    node
}

/// The table that `site` has for `other`, if they are neighbours.
pub fn peer(site: &str, other: &str, address_and_key: &Peer) -> Option<Peer> {
    let route = |from, to| ROUTES.iter().find(|route| (route.from, route.to) == (from, to));
    let (outward, inward) = (route(site, other)?, route(other, site)?);
    let all_but =
        |beginnings: &[&str]| beginnings.iter().fold("*".to_owned(), |all, but| all + ",!" + but + "*");
    let peer = address_and_key.clone().set("groups", all_but(outward.unsent));
    Some(peer.set("pull", all_but(inward.unpulled)).set("accept", all_but(inward.unaccepted)))
}

/// Where the settings let one article go.
pub struct Reach {
    /// The sites that get it.
    pub holders: BTreeSet<&'static str>,
    /// Those of them that get it without a pull.
    pub pushed_to: BTreeSet<&'static str>,
    /// The sites to which a neighbour may offer it, whether or not they take it.
    pub offered_to: BTreeSet<&'static str>,
}

impl Reach {
    pub fn of(group: &str, origin: &str, is_local: bool) -> Self {
        let origin = SITES.into_iter().find(|&site| site == origin).expect("a site of the layout");
        let is_in = |beginnings: &[&str]| beginnings.iter().any(|beginning| group.starts_with(beginning));
        let is_sent = |route: &Route| !is_local && !is_in(route.unsent);
        let is_pulled = |route: &Route| !is_local && !is_in(route.unpulled);
        let is_refused = |route: &Route| {
            is_in(route.unaccepted) || (route.to == CHOOSY_SITE && is_in(&REFUSED_BY_THE_CHOOSY))
        };
        let onward = |sites: &BTreeSet<&str>, carries: &dyn Fn(&Route) -> bool| -> BTreeSet<&'static str> {
            let routes = ROUTES.iter().filter(|route| sites.contains(route.from) && carries(route));
            routes.map(|route| route.to).collect()
        };
        let spread = |carries: &dyn Fn(&Route) -> bool| {
            let mut sites = BTreeSet::from([origin]);
            for _hop in 1..SITES.len() {
                sites.extend(onward(&sites, &|route| carries(route) && !is_refused(route)));
            }
            sites
        };
        let holders = spread(&|route| is_sent(route) || is_pulled(route));
        Self { pushed_to: spread(&is_sent), offered_to: onward(&holders, &is_sent), holders }
    }
}
