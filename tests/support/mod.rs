//! Real servers, the real binary and faulty networks on loopback, for tests and benchmarks.
//!
//! Everything here blocks, panics when it cannot do its job, and cleans up when dropped.
//! `scripts/install-tools` and `scripts/install-inn` install the programs that it runs.

#![allow(dead_code, unused_imports, reason = "each binary that includes this module uses a part of it")]

mod acceptor;
mod articles;
mod attachments;
mod chain;
mod chance;
mod client;
mod closed_groups;
mod commands;
mod config;
mod disk;
mod engine;
mod in_process;
mod inn;
mod link;
mod listening;
mod memory_cap;
mod metrics;
mod netnews;
mod node;
mod node_faults;
mod port;
mod process;
mod prose;
mod pusher;
mod removals;
mod repairing;
mod report;
mod scripted;
mod signing;
mod socks;
mod tools;
mod wait;
mod wire;

pub use articles::{Article, Author, Manifest, in_parallel, profiles};
pub use attachments::File;
pub use chain::Chain;
pub use chance::{draw, seed};
pub use client::Client;
pub use commands::Commands;
pub use config::Peer;
pub use disk::Disk;
pub use engine::{Daemon, Engine};
pub use in_process::{InProcess, PretendClock};
pub use inn::{Inn, inn_program};
pub use link::{Link, Shape};
pub use memory_cap::CGROUP_VARIABLE;
pub use metrics::Metrics;
pub use netnews::{plain_article, plain_articles, plain_articles_of};
pub use node::{Node, PASSPHRASE};
pub use port::Port;
pub use process::{Output, Process};
pub use prose::prose;
pub use pusher::Pusher;
pub use repairing::{EndlessEndpoint, Repaired, http};
pub use report::{PeerReport, Report};
pub use scripted::{Answer, ScriptedPeer};
pub use socks::OnionProxy;
pub use tools::program;
pub use wait::{PATIENCE, eventually, wait_for};
pub use wire::{Reply, Request};
