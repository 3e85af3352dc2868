//! The `instep` binary against real `unseenet-node` processes. Run them with `scripts/test`.

#[path = "../support/mod.rs"]
mod support;

mod aged_manifests;
mod answering;
mod attachments;
mod checking;
mod clocked;
mod command_line;
mod daemon;
mod demo;
mod embedded;
mod embedded_vectors;
mod durability;
mod faults;
mod generating;
mod harness;
mod live_feed;
mod declined;
mod faults;
mod foreign_text;
mod harness;
mod home_faults;
mod logging_in;
mod offering;
mod onion;
mod pair;
mod passing_time;
mod prerequisites;
mod pulling;
mod pushing;
mod reconciling;
mod schedule;
mod seeding;
mod strangers;
mod simulation;
