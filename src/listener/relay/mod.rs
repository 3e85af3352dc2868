//! Standing in front of a server: each reader's commands go to home on a connection of that reader's own.
//!
//! That connection never logs in, and only commands whose shape we know are passed on. So a reader has at home
//! exactly the rights that it would have had there, and cannot slip in a command of its own as data.

mod batch;
mod interactive;
mod replies;
mod unlisted;
