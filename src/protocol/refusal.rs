//! The reasons for turning an article away.

use serde::{Deserialize, Serialize};

/// Why an article is not taken or not offered.
///
/// A refusal judges one copy. Postage, ripening and padding lie outside the Message-ID, so another
/// copy with the same ID may pass.
// Binary formats store a variant's position: add new ones at the end.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, thiserror::Error,
)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// The article exceeds the node's size limit, or that of its key-bound name.
    #[error("the article is too large")]
    Size,
    /// A header, the JSON or a manifest's field breaks the format.
    #[error("the article is malformed")]
    Syntax,
    /// The signature does not verify, or the Message-ID does not follow from it.
    #[error("the signature or the Message-ID does not match the article")]
    Signature,
    /// The `Date` header is unreadable.
    #[error("the date cannot be read")]
    Date,
    /// The `Date` lies over an hour ahead.
    #[error("the article is dated more than an hour ahead")]
    FutureDate,
    /// The stamp is invalid or worth too little.
    #[error("the article carries too little postage (proof of work)")]
    Postage,
    /// The author's level is too low, or a chain is invalid or does not extend the one held.
    #[error("the author's key is not ripe enough, or its proof of ripening does not hold")]
    Ripening,
    /// The author's `ripe@` manifest is missing or lacks the named point; a newer one may help.
    #[error("the author's ripe@ manifest is missing or out of date")]
    Unripened,
    /// A `ripe@` manifest, in a build without the `vdf` feature.
    #[error("this build cannot verify proofs of ripening (it lacks the vdf feature)")]
    Unverifiable,
    /// A manifest or removal by someone other than the owner.
    #[error("the article is not signed by the group's owner")]
    Owner,
    /// A manifest changes `type`, `owner` or `local`.
    #[error("the manifest changes the group's type, owner or locality")]
    Immutable,
    /// `serial`, `retention_days`, `min_pow` or `min_ripe` is invalid, or the JSON exceeds our limits.
    #[error("a value in the manifest has the wrong type or is out of range")]
    Fields,
    /// The manifest's `expires` has passed.
    #[error("the manifest has expired")]
    Expired,
    /// The manifest does not supersede the one held.
    #[error("a newer manifest is already held")]
    Stale,
    /// A `state@` manifest is dated less than an hour after the one held.
    #[error("the state was updated again within an hour")]
    Rate,
    /// The group is confined to one node.
    #[error("the group is local to one node")]
    Local,
    /// The group's owner has removed it.
    #[error("the group was removed by its owner")]
    Removed,
    /// The group lies outside the sending peer's `accept` pattern.
    #[error("the group is not accepted from this peer")]
    NotAccepted,
    /// The group matches the node's `excludes`.
    #[error("the node excludes the group")]
    Excluded,
    /// The node refuses `avatar@` groups.
    #[error("the node does not carry avatars")]
    Avatar,
    /// The node refuses `site@` groups and others shown as pages.
    #[error("the node does not carry sites")]
    Site,
    /// The node refuses `profile@` groups.
    #[error("the node does not carry profiles")]
    Profile,
    /// A mirror is offered a post, an ordinary group, or a new group that it does not take.
    #[error("the node does not carry this kind of article or group")]
    NotCarried,
    /// A key-bound group outside a partial node's ranges, which none of its users needs.
    #[error("the group lies outside the partial node's ranges")]
    OutOfRange,
}

impl Refusal {
    /// Every refusal, in order.
    pub const ALL: &[Refusal] = &[
        Self::Size,
        Self::Syntax,
        Self::Signature,
        Self::Date,
        Self::FutureDate,
        Self::Postage,
        Self::Ripening,
        Self::Unripened,
        Self::Unverifiable,
        Self::Owner,
        Self::Immutable,
        Self::Fields,
        Self::Expired,
        Self::Stale,
        Self::Rate,
        Self::Local,
        Self::Removed,
        Self::NotAccepted,
        Self::Excluded,
        Self::Avatar,
        Self::Site,
        Self::Profile,
        Self::NotCarried,
        Self::OutOfRange,
    ];

    /// A stable name for metrics and reports.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Size => "size",
            Self::Syntax => "syntax",
            Self::Signature => "signature",
            Self::Date => "date",
            Self::FutureDate => "future_date",
            Self::Postage => "postage",
            Self::Ripening => "ripening",
            Self::Unripened => "unripened",
            Self::Unverifiable => "unverifiable",
            Self::Owner => "owner",
            Self::Immutable => "immutable",
            Self::Fields => "fields",
            Self::Expired => "expired",
            Self::Stale => "stale",
            Self::Rate => "rate",
            Self::Local => "local",
            Self::Removed => "removed",
            Self::NotAccepted => "not_accepted",
            Self::Excluded => "excluded",
            Self::Avatar => "avatar",
            Self::Site => "site",
            Self::Profile => "profile",
            Self::NotCarried => "not_carried",
            Self::OutOfRange => "out_of_range",
        }
    }
}

/// Refuses unless the rule holds.
pub(super) fn require(rule_holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if rule_holds { Ok(()) } else { Err(otherwise) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_is_in_order_and_labels_are_the_serialized_names() {
        for (position, &refusal) in Refusal::ALL.iter().enumerate() {
            assert_eq!(refusal as usize, position);
            assert_eq!(serde_json::json!(refusal), refusal.label());
        }
    }
}
