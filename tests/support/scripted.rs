//! A real server behind a script that may answer in its place, to play an older or a faulty one.

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpStream};

use super::acceptor::Acceptor;
use super::client::Client;
use super::commands::Commands;
use super::wire::{Reply, Request, read_block, word};

/// What to do with one request.
pub enum Answer {
    /// Let the real server answer.
    Relay,
    Reply(Reply),
    /// Copy octets that need not be NNTP, nor ever end.
    Raw(Box<dyn io::Read>),
    /// Keep the connection open and never answer again.
    Silence,
    Close,
}

/// It takes one request at a time, so it cannot carry `XUN-WATCH`; a [`Link`](super::Link) can.
pub struct ScriptedPeer {
    acceptor: Acceptor,
    pub commands: Commands,
}

impl ScriptedPeer {
    /// `script` sees every request, and may ask the real server on that connection's behalf.
    pub fn new(
        server: SocketAddr,
        script: impl Fn(&Request, &mut Client) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let commands = Commands::default();
        let record = commands.clone();
        let acceptor = Acceptor::start(move |client| serve(client, server, &script, &record));
        Self { acceptor, commands }
    }

    /// A server that neither advertises these capabilities nor knows their commands.
    pub fn lacking(server: SocketAddr, capabilities: &'static [&str]) -> Self {
        Self::new(server, move |request, server| {
            if request.verb() == "CAPABILITIES" {
                let reply = server.send(request);
                let kept = reply.lines().into_iter().filter(|line| !capabilities.contains(&word(line, 0)));
                Answer::Reply(Reply::block(reply.status, kept.map(|line| line + "\r\n").collect::<String>()))
            } else if capabilities.contains(&capability_for(request)) {
                Answer::Reply(Reply::line("500 unknown command"))
            } else {
                Answer::Relay
            }
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.acceptor.address()
    }
}

fn capability_for(request: &Request) -> &str {
    match (request.verb(), request.argument()) {
        ("CHECK" | "TAKETHIS", _) | ("MODE", "STREAM") => "STREAMING",
        ("XUN-RECONCILE", _) => "UNSEENET-RECONCILE",
        ("XUN-MANIFESTS", _) => "UNSEENET-MANIFESTS",
        ("XUN-PEER" | "XUN-PEER-PROOF", _) => "UNSEENET-PEERKEY",
        (verb, _) => verb,
    }
}

fn serve(
    mut client: &TcpStream,
    server: SocketAddr,
    script: &impl Fn(&Request, &mut Client) -> Answer,
    commands: &Commands,
) -> io::Result<()> {
    let mut server = Client::try_connect(server)?;
    client.write_all(&server.greeting.to_bytes())?;
    let mut reader = BufReader::new(client);
    let mut article_follows = false;
    loop {
        let request = if std::mem::take(&mut article_follows) {
            Request::block("", read_block(&mut reader)?)
        } else {
            Request::read(&mut reader).inspect(|request| commands.record(&request.line))?
        };
        let answer = match request.verb() {
            "COMPRESS" => Answer::Reply(Reply::line("503 a script reads only plain text")),
            _ => script(&request, &mut server),
        };
        let reply = match answer {
            Answer::Relay => server.try_send(&request)?,
            Answer::Reply(reply) => reply,
            Answer::Raw(mut octets) => {
                io::copy(&mut octets, &mut client)?;
                continue;
            }
            Answer::Silence => return io::copy(&mut reader, &mut io::sink()).map(drop),
            Answer::Close => return Ok(()),
        };
        article_follows = matches!(word(&reply.status, 0), "335" | "340");
        client.write_all(&reply.to_bytes())?;
    }
}
