//! NNTP on the wire: framing, dialling, logging in, and a pipelined client.

mod acks;
mod address;
mod answers;
mod client;
mod command;
mod compression;
mod connection;
mod error;
pub mod framing;
mod groups;
mod handshake;
mod link;
mod listing;
mod modes;
mod queries;
mod spooled;
mod tls;
mod transfers;

pub use address::{Address, BadAddress, Socket};
pub use answers::{Answers, Lost};
pub use command::{Command, Reply};
pub use connection::{Connection, Reader, Traffic, Writer};
pub use error::{NntpError, escaped};
pub use handshake::{Capabilities, Credentials, Endpoint, Greeting, Trusted};
pub use link::Link;
pub use listing::{Listing, format_time, parse_time};
pub use modes::Mode;
pub use queries::{BlobReply, BlobState, REMOVALS};
pub use spooled::Spooled;
