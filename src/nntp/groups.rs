//! A server's ordinary groups.

use std::collections::BTreeSet;

use super::framing::lines;
use super::{Command, Link, NntpError, Reply};
use crate::protocol::{Article, GroupId, Wildmat};
use crate::reconcile::completeness::is_excused;

/// This holds about 300,000 groups.
const ACTIVE_LIST: usize = 16 << 20;
/// The most missing groups to report. One is enough to make a node incomplete.
const MOST_OWED: usize = 64;

impl Link {
    /// Lists the groups with `LIST ACTIVE`. The list is empty if the server lacks the command.
    pub async fn groups(&self) -> Result<Vec<GroupId>, NntpError> {
        if self.greeting().await?.info.policy.state_only {
            return Ok(Vec::new());
        }
        let reply = self.one(Command::new("LIST", "ACTIVE").with_block(215, ACTIVE_LIST)).await?;
        Ok(lines(&reply.body)
            .filter_map(|line| GroupId::parse(str::from_utf8(line).ok()?.split(' ').next()?))
            .collect())
    }

    /// Returns those of `names` that a plain server carries.
    pub async fn carried(&self, names: BTreeSet<String>) -> Result<BTreeSet<String>, NntpError> {
        // A name with other characters would be taken for a pattern, and no server carries one.
        let is_literal = |name: &&String| {
            (1..400).contains(&name.len()) && !name.contains(['*', '?', '[', ']', '\\', '!', ',', '\u{fffd}'])
        };
        let names: Vec<_> = names.iter().filter(is_literal).collect();
        let ask = |name| Command::new("LIST ACTIVE", name).with_block(215, ACTIVE_LIST);
        let replies = self.all(&names.iter().map(ask).collect::<Vec<_>>()).await?;
        // If the server refuses the command, the group counts as carried.
        let is_carried =
            |reply: &Reply| reply.code != 215 || lines(&reply.body).any(|line| !line.ends_with(b" x"));
        Ok(names
            .into_iter()
            .zip(&replies)
            .filter(|(_, reply)| is_carried(reply))
            .map(|(name, _)| name.clone())
            .collect())
    }

    /// Returns some of the `listed` groups that another node should carry but lacks. Local groups are left out, since
    /// no other node carries them.
    pub async fn groups_owed(
        &self,
        listed: Vec<GroupId>,
        carried: &BTreeSet<GroupId>,
        excludes: &Wildmat,
    ) -> Result<Vec<GroupId>, NntpError> {
        let lacking: BTreeSet<_> = listed
            .into_iter()
            .filter(|group| !carried.contains(group) && !is_excused(excludes, group.as_str()))
            .collect();
        let lacking: Vec<_> = lacking.into_iter().take(4 * MOST_OWED).collect();
        let is_shared = |raw| {
            Article::parse(raw)
                .is_ok_and(|article| article.manifest().is_some_and(|manifest| !manifest.local))
        };
        let manifests = self.manifests(&lacking).await?;
        let owed = lacking
            .into_iter()
            .zip(manifests)
            .filter(|(_, found)| found.as_ref().is_some_and(|(_, raw)| is_shared(raw.clone())));
        Ok(owed.map(|(group, _)| group).take(MOST_OWED).collect())
    }
}
