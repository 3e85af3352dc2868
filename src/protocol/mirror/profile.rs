//! The content of `profile@` and `avatar@` manifests (UN-RFC 0022).

use super::shape::{integer, is_version_1, list, object, set, text, text_where};
use crate::protocol::GroupId;
use crate::protocol::encoding::decode_loose_base64;
use crate::protocol::json::{Json, Object};

const MAX_PROFILE_BYTES: usize = 8192;
const MAX_PICTURE_BYTES: usize = 8192;

/// UN-RFC 0022 §4.3 defines these kinds of link.
const LINK_KINDS: [&str; 17] = [
    "bluesky",
    "email",
    "facebook",
    "github",
    "gitlab",
    "instagram",
    "linkedin",
    "mastodon",
    "matrix",
    "onion",
    "pgp",
    "signal",
    "tiktok",
    "web",
    "x",
    "xmpp",
    "youtube",
];

/// Checks a profile (UN-RFC 0022 §4). A public one keeps its picture in `avatar@` (§8.3).
pub(super) fn is_profile(profile: &Object<'_>) -> bool {
    profile.bytes <= MAX_PROFILE_BYTES
        && profile.needs("v", is_version_1)
        && profile.allows("about", text(..=2048))
        && profile.allows("about_type", text(..=128))
        && profile.allows("bot", |value: &Json<'_>| matches!(value, Json::Bool(_)))
        && profile.allows("feeds", set(..=16, GroupId::parse))
        && profile.allows("lang", list(..=8, text_where(is_language_tag)))
        && profile.allows("links", list(..=16, object(is_link)))
        && !profile.has("avatar")
}

/// Checks one link of a profile (UN-RFC 0022 §4.2).
fn is_link(link: &Object<'_>) -> bool {
    let is_private_kind = |name: &str| {
        (1..=32).contains(&name.len())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    let is_kind =
        |kind: &str| LINK_KINDS.contains(&kind) || kind.strip_prefix("x-").is_some_and(is_private_kind);
    link.needs("kind", text_where(is_kind))
        && link.needs("value", text(1..=256))
        && link.allows("label", text(..=64))
}

/// Checks the syntax of a BCP 47 tag, but not the registry.
fn is_language_tag(tag: &str) -> bool {
    let is_subtag =
        |part: &str| (1..=8).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_language = |part: &str| part.len() >= 2 && part.bytes().all(|byte| byte.is_ascii_alphabetic());
    tag.split('-').all(is_subtag) && tag.split('-').next().is_some_and(is_language)
}

/// Checks a picture (UN-RFC 0022 §8.1). The image is recognised by its first bytes and never decoded.
pub(super) fn is_picture(picture: &Object<'_>) -> bool {
    let Some(image) = picture.text("data").and_then(decode_loose_base64) else { return false };
    let is_of_its_type = match picture.text("type") {
        Some("image/png") => image.starts_with(b"\x89PNG\r\n\x1a\n"),
        Some("image/jpeg") => image.starts_with(b"\xff\xd8\xff"),
        Some("image/webp") => image.starts_with(b"RIFF") && image.get(8..12) == Some(b"WEBP"),
        _ => false,
    };
    is_of_its_type
        && image.len() <= MAX_PICTURE_BYTES
        && picture.needs("v", is_version_1)
        && picture.needs("px", integer(32..=128))
        && picture.allows("alt", text(..=128))
}
