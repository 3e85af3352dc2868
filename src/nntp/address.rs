//! Where a server is, and how to get there.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use super::{NntpError, tls};

const NNTP_PORT: u16 = 119;
const NNTPS_PORT: u16 = 563;
const NNTPS: &str = "nntps://";

/// A connection, with or without TLS.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// A host and port, and whether TLS is spoken there.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    host: String,
    port: u16,
    is_tls: bool,
    ca_file: Option<Arc<Path>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an address: write host:port, [IPv6]:port or name.onion, after nntps:// for TLS")]
pub struct BadAddress(String);

impl Address {
    /// Whether only Tor can reach it.
    pub fn is_onion(&self) -> bool {
        self.host.ends_with(".onion")
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn is_tls(&self) -> bool {
        self.is_tls
    }

    pub fn with_tls(self) -> Self {
        Self { is_tls: true, ..self }
    }

    /// Verifies certificates against `ca_file`, if given, instead of the system's roots.
    pub fn trusting(self, ca_file: Option<&Path>) -> Self {
        Self { ca_file: ca_file.map(Into::into), ..self }
    }

    pub fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    /// Connects, with TLS if the address asks for it.
    pub async fn connect(&self, proxy: Option<&Address>) -> Result<Box<dyn Socket>, NntpError> {
        self.secure(self.dial(proxy).await?).await
    }

    pub(super) async fn secure(&self, socket: TcpStream) -> Result<Box<dyn Socket>, NntpError> {
        if !self.is_tls {
            return Ok(Box::new(socket));
        }
        Ok(Box::new(tls::secure(socket, &self.host, self.ca_file.clone()).await?))
    }

    /// Connects directly, or through `proxy`, which then resolves the name.
    pub async fn dial(&self, proxy: Option<&Address>) -> Result<TcpStream, NntpError> {
        let Some(proxy) = proxy else { return self.dial_directly().await };
        let socket =
            proxy.dial_directly().await.map_err(|error| NntpError::Proxy(format!("{proxy}: {error}")))?;
        let tunnel = Socks5Stream::connect_with_socket(socket, (self.host.as_str(), self.port)).await;
        tunnel.map(Socks5Stream::into_inner).map_err(|error| NntpError::Proxy(error.to_string()))
    }

    async fn dial_directly(&self) -> Result<TcpStream, NntpError> {
        // A DNS query for an onion name would reveal whom we peer with.
        if self.is_onion() {
            return Err(NntpError::Proxy("an onion address needs `socks`".into()));
        }
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await;
        socket
            .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
            .map_err(|error| NntpError::Dial(Arc::new(error)))
    }
}

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let lower = text.trim().to_ascii_lowercase();
        let (lower, is_tls) = lower.strip_prefix(NNTPS).map_or((&*lower, false), |rest| (rest, true));
        // Strip the schemes of UN-RFC 0064 §2, except in `test:119`, where the word is the host.
        let after_scheme = ["onion:", "test:"].iter().find_map(|scheme| lower.strip_prefix(scheme));
        let bare = after_scheme.filter(|rest| rest.parse::<u16>().is_err()).unwrap_or(lower);
        let (host, port) = match bare.rsplit_once(':').filter(|_| !bare.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)),
            None => (bare, Some(if is_tls { NNTPS_PORT } else { NNTP_PORT })),
        };
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ip) => ip.parse::<Ipv6Addr>().is_ok().then_some(ip),
            None => Some(host.strip_suffix('.').unwrap_or(host))
                .filter(|host| host.len() < 254 && host.split('.').all(is_label)),
        };
        host.zip(port)
            .map(|(host, port)| Self { host: host.to_owned(), port, is_tls, ca_file: None })
            .ok_or_else(|| BadAddress(text.to_owned()))
    }
}

impl TryFrom<String> for Address {
    type Error = BadAddress;

    fn try_from(text: String) -> Result<Self, BadAddress> {
        text.parse()
    }
}

impl From<std::net::SocketAddr> for Address {
    fn from(socket: std::net::SocketAddr) -> Self {
        Self { host: socket.ip().to_string(), port: socket.port(), is_tls: false, ca_file: None }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_tls { NNTPS } else { "" }, self.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_onion_is_one() {
        for text in ["abc.onion", "ABC.Onion:119", "abc.onion.", "onion:abc.onion", " abc.onion.:119 "] {
            let address: Address = text.parse().unwrap();
            assert!(address.is_onion(), "{text}");
            assert_eq!(address.to_string(), "abc.onion:119");
        }
    }

    #[test]
    fn hosts_and_ports_are_told_apart() {
        for (text, shown) in [
            ("[::1]", "[::1]:119"),
            ("[::1]:5", "[::1]:5"),
            ("test:a:7", "a:7"),
            ("test:7", "test:7"),
            ("NNTPS://a", "nntps://a:563"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), shown);
        }
        for text in ["", "a:0", "a:70000", "::1", "a b:1", "nntp://a", "a.onion..", "[x]:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
