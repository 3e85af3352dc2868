//! Attachments on their way to home.

mod chat;
mod fetching;
mod serving;
mod set_up;

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::pair::Pair;
use crate::support::{Answer, Article, Author, Engine, File, Reply, ScriptedPeer, eventually};

/// Home asks only the engine for files. Bob may push straight to home.
fn pair_with_files(adjust: impl FnOnce(&mut Pair)) -> Pair {
    Pair::start_with(|pair| {
        pair.engine.take_calls().set_path("home.node_config", &pair.home.write_config());
        pair.home
            .carry_files()
            .peer(pair.engine.as_peer().set("pull", ""))
            .peer(pair.bob.as_peer().passive());
        pair.bob.carry_files();
        adjust(pair);
    })
}

fn group(name: &str) -> Article {
    Author::new(1).chat_group(name).with_files().sign()
}

/// Gives bob a group, and a post with a file in it.
fn at_bob(pair: &Pair, name: &str) -> (Article, Article, File) {
    let (group, file) = (group(name), File::new(name));
    let post = Author::new(2).post_with_file(&group, &file);
    pair.bob.post(&group);
    pair.bob.post_with_file(&post, &file);
    (group, post, file)
}

/// Has bob say that it is still fetching each file, until the switch is set.
fn delay_bobs_files(pair: &mut Pair) -> (ScriptedPeer, Arc<AtomicBool>) {
    let serves = Arc::new(AtomicBool::new(false));
    let switch = serves.clone();
    let script = ScriptedPeer::new(pair.bob.address(), move |request, _| match request.verb() {
        "BLOB" if !serves.load(Ordering::Relaxed) => Answer::Reply(Reply::line("436 try later")),
        _ => Answer::Relay,
    });
    (pair.script_bob(script), switch)
}

fn report(engine: &Engine, args: &[&str]) -> Value {
    serde_json::from_str(&engine.run(&[args, &["--json"]].concat()).success().stdout).unwrap()
}

fn spooled(engine: &Engine) -> usize {
    fs::read_dir(engine.path("data/files")).map_or(0, Iterator::count)
}

fn wait_for_an_empty_spool(engine: &Engine) {
    eventually("the spool is empty", || spooled(engine) == 0);
}
