//! The fields of a manifest (UN-RFC 0004 §3-4, and the documents that add to it). Unknown ones are allowed.

use emojis::UnicodeVersion;

use super::profile::{is_picture, is_profile};
use super::shape::{integer, is_version_1, list, object, one_of, set, text, text_where};
use crate::protocol::blob::MAX_BLOB;
use crate::protocol::json::{Json, Object};
use crate::protocol::manifest::GroupType;
use crate::protocol::ripening::RIPE;
use crate::protocol::{Manifest, PublicKey};

/// Whether the body of a manifest is valid for a key-bound group of this name.
pub(super) fn are_valid(name: &str, manifest: &Manifest, fields: &Object<'_>) -> bool {
    let Some(group_type) = manifest.group_type else { return false };
    fields.needs("v", is_version_1)
        && fields.text("name") == Some(name)
        && suits_the_name(name, group_type, fields)
        && has_valid_people(fields)
        && has_valid_comments(group_type, fields)
        // An inbox takes every kind of message and reaction, whatever it says.
        && (group_type == GroupType::Inbox || (has_valid_kinds(fields) && has_valid_reactions(fields)))
        && (!manifest.is_site || is_valid_site(group_type, fields))
        && fields.allows("max_pins", integer(0..=25))
        && fields.allows("attachments", object(are_attachment_limits))
}

/// Checks the rules for the group's name (UN-RFC 0022 §5 and §8, 0025 §3.3, 0029 §2.1, 0044 §3).
fn suits_the_name(name: &str, group_type: GroupType, fields: &Object<'_>) -> bool {
    const RESERVED_FIELDS: [(&str, &str); 3] =
        [("profile", "profile"), ("avatar", "avatar"), ("ripening", RIPE)];
    let is_channel_shown_as = |view| group_type == GroupType::Channel && fields.text("view") == Some(view);
    let has_its_content = match name {
        "profile" => fields.allows("profile", object(is_profile)),
        "avatar" => fields.allows("avatar", object(is_picture)),
        "feed" => is_channel_shown_as("feed"),
        "site" => is_channel_shown_as("pages"),
        "state" => fields.needs("state", text(1..=22 * 1024)),
        _ => true,
    };
    has_its_content
        && (group_type == GroupType::State) == (name == "state")
        && RESERVED_FIELDS.iter().all(|&(field, home)| name == home || !fields.has(field))
}

/// Checks the lists of moderators, posters and bans (UN-RFC 0004 §3, §5.1).
fn has_valid_people(fields: &Object<'_>) -> bool {
    let key = text_where(|text| text.parse::<PublicKey>().is_ok());
    let ban = object(|ban| ban.needs("key", &key) && ban.allows("reason", text(..=200)));
    fields.allows("moderators", list(.., &key))
        && fields.allows("posters", list(.., &key))
        && fields.allows("banned", list(.., ban))
}

/// Checks the comment settings, which only a channel may have (UN-RFC 0030 §3).
fn has_valid_comments(group_type: GroupType, fields: &Object<'_>) -> bool {
    if group_type != GroupType::Channel {
        return !fields.has("comments") && !fields.has("comment_days");
    }
    let is_positive_or_null = |days: &Json<'_>| match days {
        Json::Integer(digits) => !digits.starts_with(['-', '0']),
        other => *other == Json::Null,
    };
    fields.allows("comments", one_of(&["none", "open"])) && fields.allows("comment_days", is_positive_or_null)
}

/// Checks the kinds of message that the group allows (UN-RFC 0028 §4.1).
fn has_valid_kinds(fields: &Object<'_>) -> bool {
    fields.allows("kinds", set(1.., |kind| ["chat", "post"].into_iter().find(|known| *known == kind)))
}

/// Checks the allowed reactions, which a `data` view must not list (UN-RFC 0048 §4.1).
fn has_valid_reactions(fields: &Object<'_>) -> bool {
    if fields.text("view") == Some("data") {
        return !fields.has("reactions");
    }
    fields.text("reactions") == Some("any") || fields.allows("reactions", set(..=12, plain_emoji))
}

/// One emoji without its variation selectors, which do not tell emoji apart (UN-RFC 0048 §3.2).
fn plain_emoji(text: &str) -> Option<String> {
    const ZERO_WIDTH_JOINER: char = '\u{200d}';
    let is_skin_tone = |character| matches!(character, '\u{1f3fb}'..='\u{1f3ff}');
    let plain = text.replace('\u{fe0f}', "");
    // Several skin tones are valid only in a joined sequence of people.
    let has_fitting_tones = plain.matches(is_skin_tone).count() <= 1 || plain.contains(ZERO_WIDTH_JOINER);
    let emoji = emojis::get(&plain.replace(is_skin_tone, ""))?;
    (has_fitting_tones && emoji.unicode_version() <= UnicodeVersion::new(15, 0)).then_some(plain)
}

/// Checks the settings of a site, which must be a channel (UN-RFC 0035 §3).
fn is_valid_site(group_type: GroupType, fields: &Object<'_>) -> bool {
    group_type == GroupType::Channel
        && fields.allows("max_pages", integer(1..=100))
        && fields.allows("home", text_where(is_page_path))
        && fields.allows("index", one_of(&["yes", "no"]))
}

/// Checks the path of a site's page (UN-RFC 0035 §4.1).
fn is_page_path(path: &str) -> bool {
    let is_segment = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && segment.len() <= 64
            && segment.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.' | b'-'))
    };
    path.split('/').count() <= 8 && path.split('/').all(is_segment)
}

/// Checks the size and type limits for attachments (UN-RFC 0027 §5.1).
fn are_attachment_limits(limits: &Object<'_>) -> bool {
    limits.needs("max_size", integer(1..=MAX_BLOB))
        && (limits.get("types") == Some(&Json::Null) || limits.allows("types", list(.., text(1..))))
}
