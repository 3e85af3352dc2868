//! The `instep` binary against real `unseenet-node` processes. Run them with `scripts/test`.

#[path = "../support/mod.rs"]
mod support;

mod aged_manifests;
mod checking;
mod command_line;
mod daemon;
mod durability;
mod faults;
mod harness;
mod logging_in;
mod offering;
mod onion;
mod pair;
mod prerequisites;
mod pulling;
mod reconciling;
mod schedule;
mod simulation;
