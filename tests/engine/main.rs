//! The `instep` binary against real `unseenet-node` processes. Run them with `scripts/test`.

#[path = "../support/mod.rs"]
mod support;

mod aged_manifests;
mod checking;
mod command_line;
mod daemon;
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
mod reconciling;
mod schedule;
