//! The articles that a seed stands for: every oddity and route from every site, and some mixtures of them.

use std::time::SystemTime;

use chrono::{DateTime, TimeDelta, Utc};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::draft::{Draft, Route};
use super::framing::has_bare_line_ends;
use super::network::{Site, VERBATIM_GROUP};
use super::oddities::{CONTROL_MESSAGES, EVERYWHERE, KINDS, Oddity, ROUTES, SIZES, TOO_LARGE};

const ROUNDS: usize = 3;
const MIXTURES_FROM_EACH_SITE: usize = 20;

/// An article, and where it enters the network.
pub struct Post {
    pub origin: Site,
    pub id: String,
    pub bytes: Vec<u8>,
    pub description: String,
    /// Whether it is merely odd, and no rule keeps it from any site.
    pub is_for_all: bool,
}

pub struct Workload {
    /// Both networks come to rest after each round.
    pub rounds: [Vec<Post>; ROUNDS],
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        let mut writer =
            Writer { random: StdRng::seed_from_u64(seed), written: 0, rounds: Default::default() };
        for origin in Site::ALL {
            writer.write_all_from(origin);
        }
        for round in &mut writer.rounds {
            round.shuffle(&mut writer.random);
        }
        Self { rounds: writer.rounds }
    }

    pub fn describe<'a>(&'a self, id: &'a str) -> &'a str {
        self.rounds.iter().flatten().find(|post| post.id == id).map_or(id, |post| &post.description)
    }
}

struct Writer {
    random: StdRng,
    written: usize,
    rounds: [Vec<Post>; ROUNDS],
}

impl Writer {
    fn write_all_from(&mut self, origin: Site) {
        for oddity in KINDS.into_iter().flatten() {
            self.write(origin, &EVERYWHERE, &[*oddity]).is_for_all = true;
        }
        for size in SIZES {
            self.write(origin, &EVERYWHERE, &[*size]);
        }
        if origin != Site::Home {
            self.write(origin, &EVERYWHERE, &[TOO_LARGE]);
        }
        for (route, control) in CONTROL_MESSAGES {
            self.write(origin, route, &[*control]);
        }
        for route in ROUTES {
            self.write(origin, route, &[]);
            if self.random.random_bool(0.25) {
                let field = *["Control: cancel", "Supersedes:"].choose(&mut self.random).expect("a field");
                self.write_and_withdraw(origin, route, field);
            }
        }
        for groups in ["misc.test", "alt.talk", "local.talk"] {
            for field in ["Control: cancel", "Supersedes:"] {
                self.write_and_withdraw(origin, &Route { groups, ..EVERYWHERE }, field);
            }
        }
        for _ in 0..MIXTURES_FROM_EACH_SITE {
            let route = ROUTES.choose(&mut self.random).expect("a route");
            let oddities = KINDS.map(|kind| *kind.choose(&mut self.random).expect("an oddity"));
            self.write(origin, route, &oddities);
        }
    }

    fn write(&mut self, origin: Site, route: &Route, oddities: &[Oddity]) -> &mut Post {
        let mut draft = self.draft(route);
        for (_, change) in oddities {
            change(&mut draft);
        }
        if origin == Site::Bob && has_bare_line_ends(&draft.to_bytes()) {
            // The route is replaced whole, since innfeed, unlike a pull, would heed home's name in `Path`.
            draft.route = Route { groups: VERBATIM_GROUP, ..EVERYWHERE };
        }
        let names: Vec<_> = oddities.iter().map(|(name, _)| *name).collect();
        let round = self.random.random_range(0..ROUNDS);
        self.add(round, origin, &draft, &names.join(", "))
    }

    /// The withdrawal takes the article's route, so the outcome does not depend on which of them is faster.
    fn write_and_withdraw(&mut self, origin: Site, route: &Route, field: &str) {
        let (article, mut withdrawal) = (self.draft(route), self.draft(route));
        let field = format!("{field} {}", article.id);
        withdrawal.header(&field);
        self.add(0, origin, &article, &format!("withdrawn by {}", withdrawal.id));
        let round = self.random.random_range(1..ROUNDS);
        self.add(round, origin, &withdrawal, &field);
    }

    fn draft(&mut self, route: &Route) -> Draft {
        self.written += 1;
        let age = TimeDelta::seconds(self.random.random_range(0..3600));
        Draft::new(self.written, route.clone(), DateTime::<Utc>::from(SystemTime::now()) - age)
    }

    fn add(&mut self, round: usize, origin: Site, draft: &Draft, remark: &str) -> &mut Post {
        let Route { groups, path, distribution } = draft.route;
        let mut description = format!("{:.40} from {origin:?} in {groups:?}", draft.id);
        description.extend((path != EVERYWHERE.path).then(|| format!(" by way of {path:?}")));
        description.extend(distribution.map(|distribution| format!(" within {distribution:?}")));
        description.extend((!remark.is_empty()).then(|| format!(" ({remark})")));
        let (id, bytes) = (draft.id.clone(), draft.to_bytes());
        self.rounds[round].push_mut(Post { origin, id, bytes, description, is_for_all: false })
    }
}
