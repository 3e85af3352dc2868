//! Replays every `/negentropy` exchange that was recorded from Freedback's server.
//!
//! The recordings are not part of the repository, so this runs only when asked for:
//!
//!     INSTEP_HTTP_VECTORS=DIRECTORY cargo test --test repair_vectors

mod support;

use std::{env, fs};

use instep::repair::{DatedId, Digest, Round, Search, Timeline, respond};
use serde::Deserialize;
use serde_json::Value;

use support::{Engine, http};

fn recordings() -> Vec<Value> {
    let directory = env::var("INSTEP_HTTP_VECTORS")
        .expect("set INSTEP_HTTP_VECTORS to the directory with the exchanges recorded from Freedback");
    let files = fs::read_dir(&directory).unwrap_or_else(|error| panic!("cannot read {directory}: {error}"));
    let paths =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("json".as_ref()));
    paths.map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect()
}

/// Sorted, and empty if the recording has no such member.
fn items(pairs: &Value) -> Vec<DatedId> {
    let pairs = Option::<Vec<(i64, Digest)>>::deserialize(pairs).unwrap().unwrap_or_default();
    let mut items: Vec<_> = pairs.into_iter().map(|(time, id)| DatedId { time, id }).collect();
    items.sort_unstable();
    items
}

#[test]
fn every_exchange_gets_the_recorded_answer() {
    let mut engine = Engine::embedded();
    let endpoint = engine.serve_repairs();
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    let (mut answers, mut refusals) = (0, 0);
    for recording in recordings() {
        let mut held = items(&recording["server_items"]);
        for exchange in recording["exchanges"].as_array().unwrap() {
            let (request, response, about) =
                (&exchange["request"], &exchange["response"], &recording["about"]);
            let text = |name: &str| request[name].as_str().unwrap_or_default();
            if text("method") == "DELETE" && response["status"] == 204 {
                held.retain(|item| !text("path").ends_with(&item.id.to_string()));
            }
            if text("path") != "/negentropy" {
                continue;
            }
            let body = request.get("body").map_or_else(|| text("text").to_owned(), Value::to_string);
            let (status, _) =
                http(endpoint.address(), text("method"), text("path"), text("content_type"), &body);
            assert_eq!(status, response["status"], "{about}");
            if status != 200 {
                refusals += 1;
                continue;
            }
            // No articles exist for these items, so the answer itself comes from the core.
            let round: Round = serde_json::from_str(&body).unwrap();
            let answer = respond(&held.iter().copied().collect(), &round.message).unwrap();
            assert_eq!(serde_json::to_value(answer).unwrap(), response["body"], "{about}");
            answers += 1;
        }
    }
    assert!(answers > 0 && refusals > 0, "the directory lacks the recordings");
    println!("{answers} answers and {refusals} refusals are as recorded");
}

#[test]
fn the_asking_side_finds_the_recorded_differences() {
    let mut searches = 0;
    for recording in recordings().iter().filter(|recording| recording.get("client_only").is_some()) {
        let [held, have, need] =
            ["server_items", "client_only", "server_only"].map(|name| items(&recording[name]));
        let ours: Timeline = held.iter().filter(|item| !need.contains(item)).chain(&have).copied().collect();
        let (theirs, mut search) = (Timeline::from_iter(held), Search::since(None, &ours));
        while let Some(request) = search.next_request(&ours) {
            search.absorb(&ours, respond(&theirs, &request).unwrap());
        }
        let mut found = search.finish();
        let mut need: Vec<_> = need.iter().map(|item| item.id).collect();
        need.sort_unstable();
        found.need.sort_unstable();
        found.have.sort_unstable();
        assert_eq!((found.need, found.have), (need, have), "{}", recording["about"]);
        searches += 1;
    }
    assert!(searches > 0, "the directory lacks the recordings");
}
