//! A peering engine that keeps a news server in step with its peers.
//!
//! The library is [`protocol`], [`reconcile`], [`repair`] and [`rules`], which do no I/O. The feature `engine` adds the
//! program's own modules, which are public only for its binary, tests and benchmarks.
//! Each module below imports only from those declared before it.

#![forbid(unsafe_code)]

pub mod protocol;

pub mod reconcile;

pub mod repair;

pub mod rules;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod runtime;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod memory;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod http;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod nntp;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod config;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod store;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod home;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod metrics;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod actors;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod report;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod listener;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod daemon;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod sample;

#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod cli;
