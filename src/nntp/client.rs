//! One connection shared by many callers, with all their commands pipelined.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::command::Expectation;
use super::framing::Framing;
use super::{Command, Connection, NntpError, Reader, Reply, Writer};

/// The most batches in flight. Each caller limits its own share.
const BATCHES_AHEAD: usize = 256;
/// A reply's timeout grows by the time to send its command at this many bytes a second.
const SLOWEST_UPLOAD: f64 = 16_384.0;

/// A handle to a connection, which closes once the handles are gone and all replies are in.
#[derive(Clone)]
pub(super) struct Pipeline {
    batches: mpsc::Sender<(Vec<u8>, Awaited)>,
    framing: Framing,
}

struct Awaited {
    expectations: Vec<Expectation>,
    outcome: oneshot::Sender<Replies>,
}

#[derive(Default)]
pub(super) struct Replies {
    pub replies: Vec<Reply>,
    /// The error that ended the connection during this batch. If replies are missing and this is None, the connection
    /// ended during another caller's batch.
    pub error: Option<NntpError>,
}

impl Pipeline {
    pub fn spawn(Connection { reader, writer }: Connection) -> Self {
        let framing = writer.framing;
        let (batches, queued) = mpsc::channel(BATCHES_AHEAD);
        let (written, awaited) = mpsc::channel(BATCHES_AHEAD);
        tokio::spawn(async move {
            // Reading continues after a failed write, since the remaining replies show where it broke.
            let writing = async {
                write(writer, queued, written).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = writing => {}
                () = read(reader, awaited) => {}
            }
        });
        Self { batches, framing }
    }

    pub fn is_open(&self) -> bool {
        !self.batches.is_closed()
    }

    /// Writes the commands with nothing in between, and waits for their replies.
    pub async fn send(&self, commands: &[Command]) -> Replies {
        let bytes = Command::encode(commands, self.framing);
        let (outcome, received) = oneshot::channel();
        let awaited = Awaited { expectations: commands.iter().map(Command::expectation).collect(), outcome };
        // If the connection is gone, `outcome` is dropped, which the line below reports.
        let _ = self.batches.send((bytes, awaited)).await;
        received.await.unwrap_or_default()
    }
}

async fn write(
    mut writer: Writer,
    mut queued: mpsc::Receiver<(Vec<u8>, Awaited)>,
    written: mpsc::Sender<Awaited>,
) {
    // Writes have no timeout: a server may stop reading while it sends, and its replies have one.
    writer.timeout = Duration::MAX;
    while let Some((bytes, awaited)) = queued.recv().await {
        if written.send(awaited).await.is_err() || writer.write(&bytes).await.is_err() {
            return;
        }
    }
    let _ = writer.write(b"QUIT\r\n").await;
}

async fn read(mut reader: Reader, mut awaited: mpsc::Receiver<Awaited>) {
    let timeout = reader.timeout;
    loop {
        let next = tokio::select! {
            biased;
            next = awaited.recv() => next,
            // With no command pending, the server has closed or sent something unasked.
            _ = reader.arrival() => None,
        };
        let Some(Awaited { expectations, outcome }) = next else { return };
        let mut replies = Vec::with_capacity(expectations.len());
        for expectation in &expectations {
            reader.timeout = timeout + Duration::from_secs_f64(expectation.sent as f64 / SLOWEST_UPLOAD);
            match expectation.read(&mut reader).await {
                Ok(reply) => replies.push(reply),
                Err(error) => {
                    // The batches behind this one were most likely misjudged too.
                    while let (NntpError::NoRoom, Ok(later)) = (&error, awaited.try_recv()) {
                        let _ =
                            later.outcome.send(Replies { replies: Vec::new(), error: Some(error.clone()) });
                    }
                    let _ = outcome.send(Replies { replies, error: Some(error) });
                    return;
                }
            }
        }
        let _ = outcome.send(Replies { replies, error: None });
    }
}
