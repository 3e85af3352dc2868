//! The `instep` binary against real `unseenet-node` and INN processes. Run them with `scripts/test`.

#[path = "../support/mod.rs"]
mod support;

mod aged_manifests;
mod answering;
mod checking;
mod clocked;
mod command_line;
mod compression;
mod daemon;
mod declined;
mod demo;
mod durability;
mod embedded;
mod embedded_vectors;
mod faults;
mod files;
mod foreign_text;
mod generating;
mod harness;
mod home_faults;
mod inn;
mod live_feed;
mod logging_in;
mod offering;
mod onion;
mod operating;
mod pair;
mod partial;
mod passing_time;
mod prerequisites;
mod pulling;
mod pushing;
mod reconciling;
mod relay;
mod repairing;
mod seeding;
mod simulation;
mod stored_formats;
mod strangers;
mod trust;
mod twin;
