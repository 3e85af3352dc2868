//! Where a server is, and how to get there.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use super::NntpError;

const NNTP_PORT: u16 = 119;

/// A host and port.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    host: String,
    port: u16,
}

/// Text that is no address.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an address: write host:port, [IPv6]:port or name.onion")]
pub struct BadAddress(String);

impl Address {
    /// Whether only Tor can reach it.
    pub fn is_onion(&self) -> bool {
        self.host.ends_with(".onion")
    }

    /// The host name or IP address.
    pub fn host(&self) -> &str {
        &self.host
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
        // Asking the local resolver would tell it whom we peer with.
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
        // The two schemes of UN-RFC 0064 §2, unless the word is itself the host.
        let after_scheme = ["onion:", "test:"].iter().find_map(|scheme| lower.strip_prefix(scheme));
        let bare = after_scheme.filter(|rest| rest.parse::<u16>().is_err()).unwrap_or(&lower);
        let (host, port) = match bare.rsplit_once(':').filter(|_| !bare.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)),
            None => (bare, Some(NNTP_PORT)),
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
            .map(|(host, port)| Self { host: host.to_owned(), port })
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
        Self { host: socket.ip().to_string(), port: socket.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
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
        for (text, shown) in
            [("[::1]", "[::1]:119"), ("[::1]:5", "[::1]:5"), ("test:a:7", "a:7"), ("test:7", "test:7")]
        {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), shown);
        }
        for text in ["", "a:0", "a:70000", "::1", "a b:1", "nntp://a", "a.onion..", "[x]:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
