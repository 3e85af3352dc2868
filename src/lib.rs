//! A peering engine that keeps a news server in step with its peers.
//!
//! [`protocol`], [`reconcile`], [`repair`] and [`rules`] do no I/O, and are all there is without the feature `engine`.
//! Each module below imports only from those declared before it.

pub mod protocol;

pub mod reconcile;

pub mod repair;

pub mod rules;

#[cfg(feature = "engine")]
pub mod runtime;

#[cfg(feature = "engine")]
pub mod http;

#[cfg(feature = "engine")]
pub mod nntp;

#[cfg(feature = "engine")]
pub mod config;

#[cfg(feature = "engine")]
pub mod store;

#[cfg(feature = "engine")]
pub mod home;

#[cfg(feature = "engine")]
pub mod metrics;

#[cfg(feature = "engine")]
pub mod actors;

#[cfg(feature = "engine")]
pub mod report;

#[cfg(feature = "engine")]
pub mod listener;

#[cfg(feature = "engine")]
pub mod daemon;

#[cfg(feature = "engine")]
pub mod sample;

#[cfg(feature = "engine")]
pub mod cli;
