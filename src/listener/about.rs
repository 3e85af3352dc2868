//! What the listener says of itself: `CAPABILITIES`, `HELP` and its node information.

use super::session::{End, Session};
use crate::nntp::REMOVALS;

const OWN: [&str; 11] = [
    "VERSION 2",
    "IHAVE",
    "STREAMING",
    "NEWNEWS",
    "HDR",
    "LIST HEADERS",
    "UNSEENET 1",
    "UNSEENET-NODEINFO",
    "UNSEENET-PEERKEY",
    "UNSEENET-RECONCILE 1",
    "UNSEENET-MANIFESTS 256",
];
/// Beside a plain server, where a stranger may only log in.
const PLAIN: [&str; 2] = [
    "VERSION 2\r\nAUTHINFO USER\r\n",
    "VERSION 2\r\nIMPLEMENTATION instep\r\nIHAVE\r\nSTREAMING\r\nNEWNEWS\r\n",
];
/// A server's capabilities that hold through the relay.
const RELAYED: [&str; 7] =
    ["READER", "POST", "LIST", "OVER", "UNSEENET-WATCH", "UNSEENET-SEALEDBOX2", "UNSEENET-BLOB"];
const HELP: &str = "\
    For anyone: ARTICLE AUTHINFO BLOB BODY CAPABILITIES DATE GROUP HDR HEAD HELP MODE NEWNEWS QUIT STAT\r\n  \
    LIST HEADERS, LIST UNSEENET.NODEINFO, XUN-MANIFESTS XUN-PEER XUN-PEER-PROOF XUN-RECONCILE\r\n\
    For peers: CHECK COMPRESS IHAVE TAKETHIS\r\n";

fn label(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

impl Session {
    pub(super) async fn capabilities(&mut self) -> Result<(), End> {
        let terms = self.context.home.terms().await?;
        let compress = if self.may_compress() { "COMPRESS DEFLATE\r\n" } else { "" };
        if terms.network.trusts_addresses() {
            let [for_strangers, for_peers] = PLAIN;
            let lines = if self.caller.is_stranger() { for_strangers } else { for_peers };
            self.out.block("101 capabilities follow", [lines, compress].concat().as_bytes());
            return Ok(());
        }
        let policy = &terms.info.policy;
        let relayed: Vec<_> =
            terms.capabilities.lines().iter().filter(|line| RELAYED.contains(&label(line))).collect();
        let own = OWN.into_iter().filter(|own| relayed.iter().all(|line| label(line) != label(own)));
        let login = self.caller.is_stranger().then_some("AUTHINFO USER");
        let lines: String = own
            .chain(login)
            .chain((!self.relays_to_home).then_some(REMOVALS))
            .chain(relayed.iter().map(|line| line.as_str()))
            .flat_map(|line| [line, "\r\n"])
            .collect();
        let limits = format!(
            "UNSEENET-MAXSIZE {}\r\nUNSEENET-MINPOW {}\r\nUNSEENET-MINRIPE {}\r\n",
            policy.max_size, policy.min_pow, policy.min_ripe
        );
        self.out.block("101 capabilities follow", (lines + &limits + compress).as_bytes());
        Ok(())
    }

    pub(super) fn help(&mut self) {
        self.out.block("100 help follows", HELP.as_bytes());
    }

    pub(super) async fn node_info(&mut self) -> Result<(), End> {
        let info = self.context.home.terms().await?.info.to_json();
        self.out.block("215 node information follows", info.as_bytes());
        Ok(())
    }
}
