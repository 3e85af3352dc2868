//! The bodies of drafts.

use std::io;

use serde::Serialize;
use serde_json::{Value, json};

use crate::protocol::blob::MAX_BLOB;
use crate::protocol::encoding::BASE64;
use crate::protocol::json::spell_float;
use crate::protocol::key_bound::{MAX_LIFETIME, STANDARD};
use crate::protocol::ripening::{ALGORITHM, Chain, RIPE, Segment};
use crate::protocol::time::format_expires;
use crate::protocol::{Manifest, PublicKey, Timestamp};

/// A black square of 32 pixels a side, in base64.
const AVATAR_PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgAQAAAABbAUdZAAAADElEQVR42mNgGNwAAACgAAGO-7G0AAAAAElFTkSuQmCC";

#[derive(Clone, Debug)]
pub(super) enum Body {
    Text(String),
    /// The value is always a JSON object.
    Manifest(Value),
}

impl Body {
    pub fn manifest(owner: &PublicKey, name: &str, date: Timestamp) -> Self {
        let fields = match name {
            "avatar" => {
                data_channel("avatar", json!({ "v": 1, "type": "image/png", "px": 32, "data": AVATAR_PNG }))
            }
            "feed" => json!({ "type": "channel", "view": "feed" }),
            "inbox" => json!({ "type": "inbox" }),
            "names" => json!({ "type": "channel", "view": "data" }),
            "profile" => data_channel("profile", json!({ "v": 1, "about": "A generated identity." })),
            RIPE => return Self::manifest_with_chain(owner, &short_chain(owner), date),
            "site" => json!({ "type": "channel", "view": "pages" }),
            "state" => json!({ "type": "state", "state": BASE64.encode(&[0; 48]) }),
            _ => json!({ "type": "open", "attachments": { "max_size": MAX_BLOB } }),
        };
        Self::with_common_fields(fields, owner, name, date)
    }

    pub fn manifest_with_chain(owner: &PublicKey, chain: &Chain, date: Timestamp) -> Self {
        Self::with_common_fields(data_channel("ripening", chain_to_json(chain)), owner, RIPE, date)
    }

    fn with_common_fields(mut fields: Value, owner: &PublicKey, name: &str, date: Timestamp) -> Self {
        fields["v"] = json!(1);
        fields["name"] = json!(name);
        fields["owner"] = json!(owner);
        fields["serial"] = json!(1);
        fields["retention_days"] = json!(Manifest::DEFAULT_RETENTION_DAYS);
        if STANDARD.iter().any(|&(key_bound, _)| key_bound == name) {
            fields["expires"] = json!(format_expires(date.saturating_add(MAX_LIFETIME)));
        }
        Self::Manifest(fields)
    }

    pub fn base64(payload: &[u8]) -> Self {
        const BYTES_PER_LINE: usize = 57;
        Self::Text(payload.chunks(BYTES_PER_LINE).map(|line| BASE64.encode(line) + "\n").collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Manifest(fields) => {
                let mut writer = serde_json::Serializer::with_formatter(Vec::new(), CanonicalFloats);
                fields.serialize(&mut writer).expect("writing a JSON value to memory cannot fail");
                writer.into_inner()
            }
        }
    }
}

/// Writes floats canonically. The rest of serde_json's compact, key-sorted output is canonical already.
struct CanonicalFloats;

impl serde_json::ser::Formatter for CanonicalFloats {
    fn write_f64<W: io::Write + ?Sized>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        writer.write_all(spell_float(value).as_bytes())
    }
}

fn data_channel(field: &str, content: Value) -> Value {
    json!({ "type": "channel", "view": "data", field: content })
}

fn chain_to_json(chain: &Chain) -> Value {
    let to_json = |segment: &Segment| {
        let (end, proof) = (BASE64.encode(&segment.end), BASE64.encode(&segment.proof));
        json!({ "t": segment.iterations, "y": end, "pi": proof })
    };
    json!({ "alg": ALGORITHM, "segments": chain.segments.iter().map(to_json).collect::<Vec<_>>() })
}

const SHORT_CHAIN_ITERATIONS: u64 = 100;

#[cfg(feature = "vdf")]
fn short_chain(owner: &PublicKey) -> Chain {
    crate::protocol::vdf::prove(owner, &[SHORT_CHAIN_ITERATIONS])
}

/// Returns a well-formed chain with a dummy proof.
#[cfg(not(feature = "vdf"))]
fn short_chain(_: &PublicKey) -> Chain {
    Chain { segments: vec![Segment { iterations: SHORT_CHAIN_ITERATIONS, end: [0; _], proof: [0; _] }] }
}
