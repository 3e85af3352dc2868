//! What can go wrong on a connection.

use std::io;
use std::sync::Arc;

use crate::protocol::{Network, PublicKey};

/// Why a conversation with a server or client ended. Any text from the other side has been made [`harmless`].
#[derive(Clone, Debug, thiserror::Error)]
pub enum NntpError {
    #[error("cannot connect: {0}")]
    Dial(Arc<io::Error>),
    /// The SOCKS proxy is not there, or could not reach the server.
    #[error("cannot connect through the SOCKS proxy: {0}")]
    Proxy(String),
    /// The TLS handshake failed, or the certificate is not trusted.
    #[error("cannot connect with TLS: {0}")]
    Tls(String),
    /// The other side closed or reset the connection.
    #[error("the connection was closed")]
    Closed,
    /// The other side went silent or is too slow.
    #[error("no answer within the deadline")]
    Timeout,
    /// A line or block exceeded this limit.
    #[error("sent more than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("sent a malformed reply: {0}")]
    Malformed(String),
    /// A well-formed reply that the command should not get.
    #[error("answered {command} with {reply}")]
    Unexpected { command: &'static str, reply: String },
    /// 480, 483 or 502 while connecting: our address and login do not let us read.
    #[error("does not let us read: {0}")]
    Denied(String),
    /// The server does not list its articles for us.
    #[error(
        "has NEWNEWS switched off for us (in INN: allownewnews, or readers.conf), and answered it with {0}"
    )]
    NoNewNews(String),
    /// The server belongs to this kind of network, and home to the other.
    #[error("speaks {0} and home does not; the two kinds of network cannot be mixed")]
    OtherNetwork(Network),
    /// 400 or 403: the server is full, shutting down or failing.
    #[error("is not serving now: {0}")]
    Unavailable(String),
    /// The server is not the one configured.
    #[error("states the key {0}, which is not the one configured for it")]
    WrongKey(PublicKey),
    /// The server no longer treats us as a peer.
    #[error("has forgotten our login")]
    LoginLost,
    /// A long answer could not be written to a temporary file.
    #[error("its answer cannot be written to a temporary file: {0}")]
    TempFile(Arc<io::Error>),
    /// We closed the connection, since the articles were far larger than expected. They are to be asked for again.
    #[error("its articles did not fit into `limits.memory`")]
    NoRoom,
}

impl NntpError {
    /// Every value of [`Self::kind`].
    pub const KINDS: [&str; 8] =
        ["dial", "closed", "timeout", "limit", "protocol", "unavailable", "login", "store"];

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Dial(_) | Self::Proxy(_) | Self::Tls(_) => "dial",
            Self::Closed => "closed",
            Self::Timeout => "timeout",
            Self::TooLarge(_) | Self::NoRoom => "limit",
            Self::Malformed(_) | Self::Unexpected { .. } | Self::NoNewNews(_) | Self::OtherNetwork(_) => {
                "protocol"
            }
            Self::Unavailable(_) => "unavailable",
            Self::WrongKey(_) | Self::LoginLost | Self::Denied(_) => "login",
            Self::TempFile(_) => "store",
        }
    }
}

/// Truncates untrusted text and escapes unprintable characters, for logs and terminals.
pub fn escaped(text: impl AsRef<[u8]>) -> String {
    const SHOWN: usize = 120;
    let text = text.as_ref();
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    format!("{}{}", shown.escape_debug(), if text.len() > SHOWN { "..." } else { "" })
}
