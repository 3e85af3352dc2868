//! A group's name, a line end and a manifest's JSON. They are put in an article that is otherwise sound.

#![no_main]

use std::sync::LazyLock;

use instep::protocol::SecretKey;
use instep::protocol::compose::Draft;
use instep_fuzz::{NOW, judge};
use libfuzzer_sys::fuzz_target;

static OWNER: LazyLock<SecretKey> = LazyLock::new(|| SecretKey::from_seed([1; 32]));

fuzz_target!(|input: &str| {
    let Some((name, json)) = input.split_once('\n') else { return };
    // The fuzzer could never guess the owner's key.
    let json = json.replace("$OWNER", &OWNER.public().to_string());
    let group = Draft::manifest(&OWNER, name, NOW).group().clone();
    judge(Draft::post(&OWNER, &group, NOW, &json).header("Control", "manifest").sign(0));
});
