//! Frames over a socket, each read and write with a deadline.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use prometheus::IntCounter;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};

use super::acks::Acks;
use super::compression::{Deflater, Inflater};
use super::framing::{Frames, Framing, Piece, TooLarge};
use super::{NntpError, Socket};

/// Received bytes extend a frame's deadline at this many bytes a second, so a slower sender times out.
const SLOWEST_RATE: f64 = 1024.0;
/// Reads are this small on an idle connection, and grow to the larger size on a busy one.
const SMALLEST_READ: usize = 4096;
const LARGEST_READ: usize = 256 << 10;

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

#[derive(Clone)]
pub struct Traffic {
    pub received: IntCounter,
    pub sent: IntCounter,
}

pub struct Connection {
    pub reader: Reader,
    pub writer: Writer,
}

impl Connection {
    /// Wraps a socket. `timeout` holds for reads and writes.
    pub fn new(socket: TcpStream, timeout: Duration, traffic: Option<Traffic>) -> Self {
        let (input, output) = socket.into_split();
        Self::of_halves(Box::new(input), Box::new(output), timeout, traffic)
    }

    pub(super) fn over(socket: Box<dyn Socket>, timeout: Duration, traffic: Option<Traffic>) -> Self {
        let (input, output) = tokio::io::split(socket);
        Self::of_halves(Box::new(input), Box::new(output), timeout, traffic)
    }

    fn of_halves(input: Input, output: Output, timeout: Duration, traffic: Option<Traffic>) -> Self {
        let (received, sent) = traffic.map(|traffic| (traffic.received, traffic.sent)).unzip();
        Self {
            reader: Reader {
                input,
                frames: Frames::default(),
                read_size: SMALLEST_READ,
                largest_read: LARGEST_READ,
                acks: None,
                inflater: None,
                timeout,
                received,
            },
            writer: Writer { output, deflater: None, timeout, sent, framing: Framing::default() },
        }
    }

    /// Takes in the reply to `COMPRESS DEFLATE`, which was the last command sent.
    pub(super) fn compress_if(&mut self, code: u16) {
        if code == 206 {
            self.reader.inflate();
            self.writer.deflate();
        }
    }

    pub(super) fn set_framing(&mut self, framing: Framing) {
        self.reader.set_framing(framing);
        self.writer.framing = framing;
    }
}

/// Reads frames. After an error the connection is out of step and must be dropped.
pub struct Reader {
    input: Input,
    frames: Frames,
    read_size: usize,
    largest_read: usize,
    inflater: Option<Box<Inflater>>,
    pub(super) acks: Option<Acks>,
    received: Option<IntCounter>,
    /// The read timeout.
    pub timeout: Duration,
}

impl Reader {
    /// Reads a line, without its line end. It is cancel-safe.
    pub async fn line(&mut self, limit: usize) -> Result<Bytes, NntpError> {
        self.frame(|frames| frames.line(limit)).await
    }

    pub async fn block(&mut self, limit: usize) -> Result<Bytes, NntpError> {
        self.frame(|frames| frames.block(limit)).await
    }

    /// Reads a whole block. One over the limit is read to its end and gives None.
    pub async fn block_within(&mut self, limit: usize) -> Result<Option<Bytes>, NntpError> {
        match self.block(limit).await {
            Err(NntpError::TooLarge(_)) => self.frame(|frames| Ok(frames.skip_block().then_some(None))).await,
            block => block.map(Some),
        }
    }

    pub fn set_framing(&mut self, framing: Framing) {
        self.frames.framing = framing;
    }

    /// Inflates all that has not been read yet. Every limit then counts inflated bytes.
    pub fn inflate(&mut self) {
        self.inflater = Some(Inflater::new(self.frames.buffer.split()).into());
    }

    /// Keeps the buffer small, at some cost in speed.
    pub fn set_frugal(&mut self, is_frugal: bool) {
        self.largest_read = if is_frugal { 4 * SMALLEST_READ } else { LARGEST_READ };
    }

    pub fn is_inflating(&self) -> bool {
        self.inflater.is_some()
    }

    /// The next piece of a block of any length.
    pub async fn piece(&mut self) -> Result<Piece, NntpError> {
        self.frame(|frames| frames.piece(64 << 10, 256 << 10)).await
    }

    /// Reads `count` raw bytes.
    pub async fn bytes(&mut self, count: usize) -> Result<Bytes, NntpError> {
        self.frame(|frames| Ok(frames.bytes(count))).await
    }

    /// What has arrived and has not been read.
    pub fn unread(&self) -> &[u8] {
        &self.frames.buffer
    }

    /// Waits, with no timeout, until there are unread bytes. It is cancel-safe.
    pub async fn arrival(&mut self) -> Result<(), NntpError> {
        if self.unread().is_empty() {
            // An empty buffer would keep all the memory of the last large frame.
            if self.read_size > SMALLEST_READ {
                (self.frames.buffer, self.read_size) = (BytesMut::new(), SMALLEST_READ);
            }
            self.fill().await?;
        }
        Ok(())
    }

    async fn frame<T>(
        &mut self,
        mut take: impl FnMut(&mut Frames) -> Result<Option<T>, TooLarge>,
    ) -> Result<T, NntpError> {
        let mut due = None;
        loop {
            if let Some(frame) =
                take(&mut self.frames).map_err(|TooLarge(limit)| NntpError::TooLarge(limit))?
            {
                return Ok(frame);
            }
            let due = due.get_or_insert_with(|| Instant::now() + self.timeout);
            let count = timeout_at(*due, self.fill()).await.map_err(|_| NntpError::Timeout)??;
            *due = (*due + Duration::from_secs_f64(count as f64 / SLOWEST_RATE))
                .min(Instant::now() + self.timeout);
        }
    }

    /// Adds to the unread bytes, and returns how many. It is cancel-safe.
    async fn fill(&mut self) -> Result<usize, NntpError> {
        loop {
            let Some(inflater) = &mut self.inflater else { return self.receive().await };
            // A few bytes can inflate without end, or to nothing, so other tasks get their turn in between.
            tokio::task::consume_budget().await;
            match inflater.inflate(&mut self.frames.buffer, self.read_size)? {
                0 => self.receive().await?,
                count => return Ok(count),
            };
        }
    }

    async fn receive(&mut self) -> Result<usize, NntpError> {
        self.acks.iter().for_each(Acks::acknowledge_at_once);
        let buffer =
            self.inflater.as_mut().map_or(&mut self.frames.buffer, |inflater| &mut inflater.received);
        if buffer.capacity() - buffer.len() < self.read_size / 4 {
            buffer.reserve(self.read_size);
        }
        let count =
            self.input.read_buf(buffer).await.ok().filter(|&count| count > 0).ok_or(NntpError::Closed)?;
        self.read_size = self.read_size.max(count * 2).min(self.largest_read);
        self.received.iter().for_each(|counter| counter.inc_by(count as u64));
        Ok(count)
    }
}

pub struct Writer {
    output: Output,
    deflater: Option<Box<Deflater>>,
    sent: Option<IntCounter>,
    /// The framing that the other side expects.
    pub framing: Framing,
    /// The write timeout.
    pub timeout: Duration,
}

impl Writer {
    /// Deflates all that is written from now on.
    pub fn deflate(&mut self) {
        self.deflater = Some(Deflater::new().into());
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), NntpError> {
        for part in bytes.chunks(64 << 10) {
            let deflated = self.deflater.as_mut().map(|deflater| deflater.deflate(part)).transpose()?;
            let part = deflated.as_deref().unwrap_or(part);
            let written = timeout(self.timeout, async {
                self.output.write_all(part).await.and(self.output.flush().await)
            });
            written.await.map_err(|_| NntpError::Timeout)?.map_err(|_| NntpError::Closed)?;
            self.sent.iter().for_each(|counter| counter.inc_by(part.len() as u64));
        }
        Ok(())
    }
}
