//! A stand-in for Tor: the real SOCKS5 server microsocks, with every name leading to one loopback server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::acceptor::Acceptor;
use super::port::Port;
use super::process::Process;

/// The address type of a request that leaves resolving to the proxy (RFC 1928 section 4).
const DOMAIN_NAME: u8 = 3;

/// microsocks cannot resolve an onion name, so a relay in front of it notes the name in each request and puts
/// the server's address in its place. All other octets pass unchanged, in both directions.
pub struct OnionProxy {
    acceptor: Acceptor,
    requested: Arc<Mutex<Vec<String>>>,
    microsocks: Process,
    port: Port,
}

impl OnionProxy {
    pub fn to(server: SocketAddr) -> Self {
        let port = Port::reserve();
        let socks = port.address();
        let mut command = Command::new("microsocks");
        command.args(["-i", &socks.ip().to_string(), "-p", &socks.port().to_string()]);
        let mut microsocks = Process::spawn("microsocks", &mut command);
        microsocks.wait_until_listening(socks);

        let requested = Arc::<Mutex<Vec<String>>>::default();
        let record = Arc::clone(&requested);
        let acceptor = Acceptor::start(move |client| {
            let socks = TcpStream::connect(socks)?;
            socks.set_nodelay(true)?;
            thread::scope(|scope| {
                scope.spawn(|| copy_to_end(&socks, client));
                let relayed = redirect(client, &socks, server).and_then(|target| {
                    record.lock().push(target);
                    copy_to_end(client, &socks)
                });
                socks.shutdown(Shutdown::Write).and(relayed)
            })
        });
        Self { acceptor, requested, microsocks, port }
    }

    pub fn address(&self) -> SocketAddr {
        self.acceptor.address()
    }

    /// Each `name:port` that a client asked for. A request for an IP address is refused, and not listed.
    pub fn requested(&self) -> Vec<String> {
        self.requested.lock().clone()
    }

    /// microsocks logs a line for each connection that it makes.
    pub fn log(&self) -> String {
        self.microsocks.stderr()
    }
}

/// Passes on a client's greeting and request, aimed at `server`, and returns what the client had aimed at.
fn redirect(mut client: &TcpStream, mut socks: &TcpStream, server: SocketAddr) -> io::Result<String> {
    let version: [u8; 1] = read_array(&mut client)?;
    socks.write_all(&[&version[..], &counted(&read_counted(&mut client)?)].concat())?;

    let request: [u8; 4] = read_array(&mut client)?;
    if request[3] != DOMAIN_NAME {
        return Err(io::Error::other("the client resolved the name itself"));
    }
    let name = read_counted(&mut client)?;
    let port = u16::from_be_bytes(read_array(&mut client)?);
    let host = counted(server.ip().to_string().as_bytes());
    socks.write_all(&[&request[..], &host, &server.port().to_be_bytes()].concat())?;
    Ok(format!("{}:{port}", String::from_utf8_lossy(&name)))
}

fn copy_to_end(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let copied = io::copy(&mut from, &mut to);
    copied.and(to.shutdown(Shutdown::Write))
}

fn read_array<const N: usize>(stream: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn read_counted(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let [length] = read_array(stream)?;
    let mut bytes = vec![0; length.into()];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&[u8::try_from(bytes.len()).expect("at most 255 octets")], bytes].concat()
}
