//! No content can end or extend a block, for any server. The seed is fixed, so every run is the same.

use instep::nntp::framing::{Frames, Framing};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const NEXT: &[u8] = b"TAKETHIS <next@x>\r\n";

/// Content made of the octets that framing cares about.
fn content() -> impl Strategy<Value = Vec<u8>> {
    vec(select(&b"\r\r\n\n..a "[..]), 0..24)
}

/// How many octets INN takes for the block: all up to the first dot between two CRLFs.
fn length_for_inn(wire: &[u8]) -> Option<usize> {
    [b"\r\n", wire].concat().windows(5).position(|window| window == b"\r\n.\r\n").map(|at| at + 3)
}

/// The same for a server that divides at line feeds, and drops any carriage returns before them.
fn length_for_a_node(wire: &[u8]) -> Option<usize> {
    let lines: Vec<_> = wire.split_inclusive(|&octet| octet == b'\n').collect();
    let is_end = |line: &&[u8]| line[0] == b'.' && line[1..].iter().all(|octet| b"\r\n".contains(octet));
    Some(lines[..=lines.iter().position(is_end)?].concat().len())
}

fn block(framing: Framing, content: &[u8]) -> Vec<u8> {
    let mut wire = Vec::new();
    framing.write_block(&mut wire, content);
    wire
}

/// Feeds `wire` to `take` in parts of `size`, and returns what that gives and what is left over.
fn read<T>(
    framing: Framing,
    wire: &[u8],
    size: usize,
    mut take: impl FnMut(&mut Frames) -> Option<T>,
) -> (T, Vec<u8>) {
    let (mut frames, mut parts) = (Frames::default(), wire.chunks(size));
    frames.framing = framing;
    loop {
        frames.buffer.extend_from_slice(parts.next().expect("the block ends"));
        if let Some(taken) = take(&mut frames) {
            return (taken, frames.buffer.iter().chain(parts.flatten()).copied().collect());
        }
    }
}

#[test]
fn bare_line_feeds_pass_between_inn_servers_untouched() {
    let body = b"one\n.\ntwo\r\n";
    let wire = block(Framing::Crlf, body);
    assert_eq!(wire, b"one\n.\ntwo\r\n.\r\n");
    assert_eq!(read(Framing::Crlf, &wire, 1, |frames| frames.block(100).unwrap()).0, &body[..]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_server_sees_the_block_end_where_we_ended_it(content in content()) {
        type Length = fn(&[u8]) -> Option<usize>;
        let cases: [(Framing, Length); 4] = [
            (Framing::LineFeed, length_for_a_node),
            (Framing::Crlf, length_for_inn),
            (Framing::Unknown, length_for_a_node),
            (Framing::Unknown, length_for_inn),
        ];
        for (framing, length) in cases {
            let wire = block(framing, &content);
            prop_assert_eq!(length(&[&wire, NEXT, b".\r\n"].concat()), Some(wire.len()), "{:?}", framing);
        }
    }

    #[test]
    fn content_reads_back_however_the_stream_is_cut(content in content(), size in 1..9_usize) {
        for framing in [Framing::LineFeed, Framing::Crlf] {
            let wire = [&block(framing, &content), NEXT].concat();
            let (read, rest) = read(framing, &wire, size, |frames| frames.block(100).unwrap());
            prop_assert!(matches!(read.strip_prefix(&content[..]), Some(b"" | b"\r\n")), "{:?} {:?}", framing, read);
            prop_assert_eq!(rest, NEXT);
        }
    }

    #[test]
    fn we_end_a_block_from_inn_where_inn_does(stored in content(), size in 1..9_usize) {
        let wire = [&stored[..], b"\r\n.\r\n", NEXT].concat();
        let (_, rest) = read(Framing::Crlf, &wire, size, |frames| frames.block(100).unwrap());
        prop_assert_eq!(Some(wire.len() - rest.len()), length_for_inn(&wire));
    }

    #[test]
    fn a_block_past_the_limit_is_skipped_exactly(content in content(), size in 1..9_usize, limit in 0..12_usize) {
        for framing in [Framing::LineFeed, Framing::Crlf] {
            let (wire, mut is_too_large) = ([&block(framing, &content), NEXT].concat(), false);
            let ((), rest) = read(framing, &wire, size, |frames| {
                if !is_too_large {
                    match frames.block(limit) {
                        Ok(block) => return block.map(drop),
                        Err(_) => is_too_large = true,
                    }
                }
                frames.skip_block().then_some(())
            });
            prop_assert_eq!(rest, NEXT);
        }
    }
}
