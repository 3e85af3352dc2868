//! The held articles, the wanted files and the suppliers together, with no server and no clock.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::held::Held;
use super::suppliers::{Supplier, Suppliers};
use super::wants::{Answer, Naming, Stage, Wants};
use crate::protocol::{Blob, BlobId, MINUTE, MessageId, Timestamp, Wildmat};
use crate::store::HeldArticle;

const PEERS: [&str; 2] = ["source", "other"];
const MIB: usize = 1 << 20;

struct Desk {
    held: Held,
    wants: Wants,
    suppliers: Suppliers,
    now: Timestamp,
}

impl Desk {
    /// One held article for each size, all from the first peer.
    fn holding(sizes: impl IntoIterator<Item = usize>) -> Self {
        let suppliers = Suppliers(PEERS.map(|name| Supplier::new(name, &Wildmat::everything(), true)).into());
        let mut desk = Self { held: Held::default(), wants: Wants::default(), suppliers, now: 1000 };
        for (size, sequence) in sizes.into_iter().zip(1_u64..) {
            let article = HeldArticle {
                id: format!("<{sequence}@example.test>").parse().unwrap(),
                group: "pictures@ojxnju7u42qouipa".parse().unwrap(),
                source: PEERS[0].into(),
                files: vec![Blob { id: BlobId::of(&sequence.to_be_bytes()), size }],
                was_pushed: false,
                sequence,
                since: desk.now,
                size: 1000,
            };
            desk.held.add(article, &mut desk.wants, desk.now);
        }
        desk
    }

    /// Lets a second pass, in which every dial succeeds and every download ends. Returns those of each peer.
    fn tick(&mut self, mut answer: impl FnMut(usize, &Blob) -> Answer) -> [usize; 2] {
        self.now += 1;
        self.wants.search_again(self.now);
        let mut asked = [0; 2];
        for (blob, at) in self.wants.assign(&mut self.suppliers, self.now) {
            let (answer, supplier) = (answer(at, &blob), &mut self.suppliers.0[at]);
            if answer == Answer::Failed {
                supplier.failed(self.now);
            }
            supplier.finished(blob.size, matches!(answer, Answer::Fetched(_)));
            self.wants.answered(&blob.id, PEERS[at], answer, self.now);
            asked[at] += 1;
        }
        for supplier in &mut self.suppliers.0 {
            if supplier.take_need() {
                supplier.connected();
            }
        }
        asked
    }

    /// Has home accept the articles that are ready. Returns their files.
    fn hand_in(&mut self) -> Vec<BlobId> {
        let ready: Vec<_> = self.held.ready(&self.wants).into_iter().cloned().collect();
        for HeldArticle { id, group, files, .. } in &ready {
            self.wants.watch(&files[0], Naming { article: id, group, source: None });
            self.held.remove(id, &mut self.wants);
        }
        ready.into_iter().map(|article| article.files[0].id.clone()).collect()
    }

    fn end_collecting(&mut self) {
        self.wants.take_looks(self.now, usize::MAX).iter().for_each(|(id, _)| self.wants.unwatch(id));
    }

    fn bytes_at_hand(&self) -> usize {
        self.wants.all().filter(|file| file.stage == Stage::AtHand).map(|file| file.size).sum()
    }
}

fn fetched(_: usize, blob: &Blob) -> Answer {
    Answer::Fetched(blob.size)
}

#[test]
fn an_article_waits_for_a_file_that_no_peer_serves_as_long_as_its_source_gives_hope() {
    for (source_says, least, most) in [
        (Answer::Lacks, 0, 5),
        (Answer::Later, 2 * MINUTE, 3 * MINUTE),
        (Answer::Failed, 10 * MINUTE, 13 * MINUTE),
    ] {
        let mut desk = Desk::holding([1000]);
        let mut seconds = (0..=most).filter(|_| {
            desk.tick(|at, _| if at == 0 { source_says } else { Answer::Lacks });
            !desk.hand_in().is_empty()
        });
        assert!(seconds.next().is_some_and(|waited| waited >= least), "{source_says:?}");
    }
}

#[test]
fn the_time_that_a_silent_source_takes_counts_towards_the_wait() {
    let (mut desk, started) = (Desk::holding([1000]), 1000);
    while desk.hand_in().is_empty() {
        desk.wants.search_again(desk.now);
        for (blob, at) in desk.wants.assign(&mut desk.suppliers, desk.now) {
            desk.now += MINUTE;
            desk.suppliers.0[at].failed(desk.now);
            desk.suppliers.0[at].finished(blob.size, false);
            desk.wants.answered(&blob.id, PEERS[at], Answer::Failed, desk.now);
        }
        desk.suppliers
            .0
            .iter_mut()
            .for_each(|supplier| _ = supplier.take_need().then(|| supplier.connected()));
        desk.now += 1;
    }
    assert!((10 * MINUTE..13 * MINUTE).contains(&(desk.now - started)), "{}", desk.now - started);
}

#[test]
fn the_source_fills_its_window_first_and_another_peer_earns_one() {
    let mut desk = Desk::holding([50_000; 1000]);
    let asked: Vec<_> = (0..6).map(|_| desk.tick(fetched)).collect();
    assert_eq!(asked, [[0, 0], [20, 0], [20, 2], [20, 4], [20, 8], [20, 16]]);
}

#[test]
fn a_home_that_collects_nothing_stops_first_the_articles_and_then_the_downloads() {
    for (size, handed_in, at_hand) in [(1000, 512, 1000), (MIB, 64, 224)] {
        let mut desk = Desk::holding([size; 1000]);
        let articles: usize = (0..1000).map(|_| (desk.tick(fetched), desk.hand_in().len()).1).sum();
        assert_eq!((articles, desk.bytes_at_hand()), (handed_in, at_hand * size));
    }
}

#[test]
fn a_hurried_article_goes_without_its_file_which_is_still_fetched() {
    let mut desk = Desk::holding([1000; 2]);
    let second: MessageId = "<2@example.test>".parse().unwrap();
    assert!(desk.held.hurry(&Default::default(), &[second].into()));
    let [file] = &desk.hand_in()[..] else { panic!("one article is ready") };
    (0..2).for_each(|_| _ = desk.tick(fetched));
    assert_eq!(desk.wants.get(file).unwrap().stage, Stage::AtHand);
}

#[test]
fn whatever_the_peers_answer_every_article_is_handed_in_and_the_spool_ends_empty() {
    for seed in 0..20 {
        let mut rng = StdRng::seed_from_u64(seed);
        let sizes: Vec<_> = (0..300).map(|_| 1 << rng.random_range(0..=22)).collect();
        let (mut desk, mut handed_in, mut stored) = (Desk::holding(sizes), 0, 0);
        for _ in 0..30 * MINUTE {
            desk.tick(|_, blob| match rng.random_range(0..50) {
                0 => Answer::Failed,
                1..10 => Answer::Later,
                10..15 => Answer::Lacks,
                _ => (stored += 1, Answer::Fetched(blob.size)).1,
            });
            handed_in += desk.hand_in().len();
            assert!(desk.bytes_at_hand() <= 256 * MIB, "seed {seed}");
            if rng.random_ratio(1, 20) {
                desk.end_collecting();
            }
        }
        assert_eq!(
            (handed_in, desk.wants.all().count(), desk.wants.discarded.len()),
            (300, 0, stored),
            "seed {seed}"
        );
    }
}
