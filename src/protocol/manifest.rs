//! The settings of a group that bear on peering (UN-RFC 0004 §3).

use super::json::{Json, Object};
use super::ripening::Chain;
use super::{MinRipe, PublicKey, Refusal, Timestamp, time};

const SERIALS: std::ops::RangeInclusive<u64> = 1..=i64::MAX as u64;

/// What a manifest says about its group. Fields that only a server judges are left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    /// The manifest's version, from 1 to 2^63 − 1.
    pub serial: u64,
    /// When the group expires, if the manifest has a readable `expires` (UN-RFC 0029 §3).
    pub expires: Option<Timestamp>,
    /// Whether the group must stay on its node (UN-RFC 0009 §4).
    pub local: bool,
    /// Whether the group's articles are forwarded without delay (UN-RFC 0008 §3.2).
    pub low_latency: bool,
    /// How long the group's articles are kept, if stated.
    pub retention_days: Option<u32>,
    /// The group's own minimum postage, in bits.
    pub min_pow: u32,
    /// The ripening level that the group requires of authors.
    pub min_ripe: MinRipe,
    /// A council group has no owner (UN-RFC 0054 §3).
    pub(super) owner: Option<PublicKey>,
    pub(super) group_type: Option<GroupType>,
    /// Whether the group's view is `pages` (UN-RFC 0035 §3).
    pub(super) is_site: bool,
    pub(super) chain: Option<Chain>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GroupType {
    Open,
    Moderated,
    Channel,
    Closed,
    Inbox,
    State,
}

impl Manifest {
    pub(super) const DEFAULT_RETENTION_DAYS: u32 = 90;

    /// Refuses JSON that is not canonical, and numeric settings of another type or out of range.
    pub(super) fn parse(body: &str) -> Result<Self, Refusal> {
        let fields = Object::parse(body)?;
        let is_set = |key| fields.get(key) == Some(&Json::Bool(true));
        let serial =
            fields.get("serial").and_then(Json::as_integer).filter(|serial| SERIALS.contains(serial));
        Ok(Self {
            serial: serial.ok_or(Refusal::Fields)?,
            expires: fields.text("expires").and_then(time::parse_expires),
            local: is_set("local"),
            low_latency: is_set("low_latency"),
            retention_days: optional(&fields, "retention_days", Json::as_integer)?,
            min_pow: optional(&fields, "min_pow", Json::as_integer)?.unwrap_or(0),
            min_ripe: optional(&fields, "min_ripe", MinRipe::from_json)?.unwrap_or_default(),
            owner: fields.text("owner").and_then(|key| key.parse().ok()),
            group_type: fields.text("type").and_then(GroupType::parse),
            is_site: fields.text("view") == Some("pages"),
            chain: fields.get("ripening").and_then(Chain::from_json),
        })
    }
}

/// Reads a field that may be absent, but not invalid.
fn optional<'a, T>(
    fields: &Object<'a>,
    key: &str,
    read: impl Fn(&Json<'a>) -> Option<T>,
) -> Result<Option<T>, Refusal> {
    fields.get(key).map(|value| read(value).ok_or(Refusal::Fields)).transpose()
}

impl GroupType {
    fn parse(text: &str) -> Option<Self> {
        Some(match text {
            "open" => Self::Open,
            "moderated" => Self::Moderated,
            "channel" => Self::Channel,
            "closed" => Self::Closed,
            "inbox" => Self::Inbox,
            "state" => Self::State,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numeric_settings_must_be_integers_in_range() {
        for body in [
            r#"{}"#,
            r#"{"serial":0}"#,
            r#"{"serial":"1"}"#,
            r#"{"serial":9223372036854775808}"#,
            r#"{"retention_days":"7","serial":1}"#,
            r#"{"retention_days":-1,"serial":1}"#,
            r#"{"min_pow":1.0,"serial":1}"#,
            r#"{"min_ripe":5,"serial":1}"#,
            r#"{"min_ripe":"2","serial":1}"#,
        ] {
            assert_eq!(Manifest::parse(body), Err(Refusal::Fields), "{body}");
        }
        let manifest = Manifest::parse(r#"{"min_ripe":"-","serial":9223372036854775807}"#).unwrap();
        assert_eq!((manifest.serial, manifest.min_ripe), (*SERIALS.end(), MinRipe::Waived));
    }
}
