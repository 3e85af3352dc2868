//! A client's bytes as the listener takes them: command lines, some followed by a block.

#![no_main]

use bytes::Bytes;
use instep::listener::Request;
use instep::nntp::escaped;
use instep::nntp::framing::{Frames, Framing, TooLarge};
use libfuzzer_sys::fuzz_target;

/// Small enough for the fuzzer to pass it often.
const LIMIT: usize = 600;

fuzz_target!(|input: &[u8]| {
    let Some((&cut, stream)) = input.split_first() else { return };
    let whole = frames(stream, usize::MAX);
    assert_eq!(frames(stream, usize::from(cut) + 1), whole, "the frames depend on how TCP cut the stream");
    [Framing::LineFeed, Framing::Crlf].into_iter().for_each(|framing| survives_as_a_block(stream, framing));
});

/// The lines and blocks of a stream that arrives `size` bytes at a time, up to the first that is too large.
fn frames(stream: &[u8], size: usize) -> Vec<Result<Bytes, TooLarge>> {
    let (mut frames, mut taken, mut block_follows) = (Frames::default(), Vec::new(), false);
    for chunk in stream.chunks(size) {
        frames.buffer.extend_from_slice(chunk);
        while let Some(frame) =
            if block_follows { frames.block(LIMIT) } else { frames.line(LIMIT) }.transpose()
        {
            taken.push(frame.clone());
            let Ok(frame) = frame else { return taken };
            assert!(frame.len() <= LIMIT);
            assert!(!escaped(&frame).contains(char::is_control));
            block_follows = !block_follows
                && matches!(
                    Request::parse(&frame),
                    Request::TakeThis(_) | Request::Reconcile | Request::Manifests
                );
        }
        assert!(frames.buffer.len() <= 2 * LIMIT + 2, "more is kept than a stuffed block can take up");
    }
    taken
}

/// No content ends its block early, which would turn the rest into commands.
fn survives_as_a_block(content: &[u8], framing: Framing) {
    let (mut wire, mut frames, mut read) = (Vec::new(), Frames::default(), Vec::new());
    frames.framing = framing;
    framing.write_block(&mut wire, content);
    frames.buffer.extend_from_slice(&wire);
    loop {
        let piece = frames.piece(64, usize::MAX).expect("there is no limit").expect("the block is whole");
        read.extend_from_slice(&piece.lines);
        if piece.is_last {
            break;
        }
    }
    assert!(frames.buffer.is_empty());
    assert!(matches!(read.strip_prefix(content), Some(b"" | b"\r\n")));
}
