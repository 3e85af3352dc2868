//! Three sites that peer with each other, and the playing of a workload on them.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use super::layout::{self, SITES, WITH_FILES};
use super::outages::Outage;
use super::site::Site;
use super::workload::{Action, Post, Step, Workload};

/// It only turns a loss into a failure: two privacy delays of 60 s, two deferrals, and a busy machine.
const PATIENCE: Duration = Duration::from_secs(360);

/// Most of a run is waiting, which should cost the nodes little.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Network {
    pub sites: [Site; 3],
}

impl Network {
    pub fn native() -> Self {
        Self::configured().started()
    }

    /// The same nodes with the same `node.toml`, and an engine beside each.
    pub fn through_instep() -> Self {
        let mut network = Self::configured();
        network.sites.iter_mut().for_each(Site::install_engine);
        network.started()
    }

    fn configured() -> Self {
        let mut sites = SITES.map(Site::new);
        let peers = sites.each_ref().map(|site| (site.name, site.as_peer()));
        for site in &mut sites {
            let name = site.name;
            let neighbours = peers.iter().filter_map(|(other, peer)| layout::peer(name, other, peer));
            neighbours.for_each(|peer| site.add_peer(peer));
        }
        Self { sites }
    }

    fn started(mut self) -> Self {
        self.start_what_is_stopped();
        self
    }

    fn start_what_is_stopped(&mut self) {
        self.sites.iter_mut().for_each(Site::start_node);
        self.sites.iter_mut().for_each(Site::start_engine);
    }

    /// Plays the workload and lets it settle. Returns what never happened.
    pub fn play(&mut self, workload: &Workload, outages: &[Vec<Outage>; 2]) -> Vec<String> {
        for (steps, outages) in workload.acts().into_iter().zip(outages) {
            if let Err(stuck) = self.take_steps(steps, workload, outages) {
                return stuck;
            }
        }
        // No `sync` has run yet, so it cannot make up for what the daemons fail to do by themselves.
        let unpushed = self.wait_for_arrivals(workload, |post| post.reach().pushed_to);
        // This stands in for the hourly pull, once for each hop.
        for _hop in 1..SITES.len() {
            self.sites.iter().for_each(|site| drop(site.instep(&["sync"])));
        }
        let only_by_pull = |post: &Post| {
            let reach = post.reach();
            &reach.holders - &reach.pushed_to
        };
        [unpushed, self.wait_for_arrivals(workload, only_by_pull)].concat()
    }

    /// Takes the steps in order, except that a scene that must wait lets the others go ahead.
    fn take_steps(
        &mut self,
        mut remaining: Vec<&Step>,
        workload: &Workload,
        outages: &[Outage],
    ) -> Result<(), Vec<String>> {
        let (mut done, mut last_progress) = (0, Instant::now());
        self.follow(outages, done);
        while !remaining.is_empty() {
            let (mut waiting_scenes, mut obstacles, done_before) = (BTreeSet::new(), Vec::new(), done);
            remaining.retain(|step| {
                if waiting_scenes.contains(&step.scene) {
                    return true;
                }
                if let Err(obstacle) = self.attempt(&step.action, workload) {
                    waiting_scenes.insert(&step.scene);
                    obstacles.push(format!("the scene {} is stuck: {obstacle}", step.scene));
                    return true;
                }
                done += 1;
                self.follow(outages, done);
                false
            });
            if done > done_before {
                last_progress = Instant::now();
            } else if last_progress.elapsed() > PATIENCE {
                return Err(obstacles);
            } else {
                self.start_what_is_stopped();
                thread::sleep(POLL_INTERVAL);
            }
        }
        self.start_what_is_stopped();
        Ok(())
    }

    fn follow(&mut self, outages: &[Outage], steps_done: usize) {
        for site in &mut self.sites {
            let name = site.name;
            for outage in outages.iter().filter(|outage| outage.site == name) {
                if steps_done == outage.during.start {
                    site.stop(outage.stop);
                } else if steps_done == outage.during.end {
                    site.recover_from(outage.stop);
                }
            }
        }
    }

    /// Takes one step, or says why it must wait.
    fn attempt(&self, action: &Action, workload: &Workload) -> Result<(), String> {
        match action {
            Action::Post(post) => {
                let (node, article) = (&self.running(&post.site)?.node, post.article());
                let mut client = node.client();
                post.files().for_each(|(id, content)| client.stage_file(id, &content));
                let reply = client.post(&article);
                // A node parks a comment that it defers, and takes it by itself when the thread arrives.
                let is_taken = reply.code() == 240 || reply.status.starts_with("441 duplicate");
                is_taken.then_some(()).ok_or_else(|| format!("{post} gets {:?}", reply.status))
            }
            Action::LetSpread { ids } => {
                for post in workload.posts().filter(|post| ids.contains(&post.id)) {
                    for site in post.reach().pushed_to {
                        if !self.running(site)?.node.has(&post.article()) {
                            return Err(format!("{site} lacks {post}"));
                        }
                    }
                }
                Ok(())
            }
        }
    }

    fn running(&self, name: &str) -> Result<&Site, String> {
        let site = self.sites.iter().find(|site| site.name == name && site.node.is_running());
        site.ok_or_else(|| format!("{name} is stopped"))
    }

    /// Waits until each lasting article and its files are at its destinations, and describes those that never are.
    fn wait_for_arrivals(
        &self,
        workload: &Workload,
        destinations: impl Fn(&Post) -> BTreeSet<&'static str>,
    ) -> Vec<String> {
        let (deadline, mut losses) = (Instant::now() + PATIENCE, Vec::new());
        for site in &self.sites {
            let mut client = site.node.client();
            for post in workload.lasting().filter(|post| destinations(post).contains(site.name)) {
                let files: Vec<_> = post.files().filter(|_| post.group.contains(WITH_FILES)).collect();
                while !client.missing([&post.article()]).is_empty()
                    || files
                        .iter()
                        .any(|(id, content)| client.command(&format!("BLOB {id}")).data() != content)
                {
                    if Instant::now() > deadline {
                        losses.push(format!(
                            "{} never got {post} or its files{}",
                            site.name,
                            self.explain(post)
                        ));
                        break;
                    }
                    thread::sleep(POLL_INTERVAL);
                }
            }
        }
        losses
    }

    fn explain(&self, post: &Post) -> String {
        let why = |site: &Site| {
            let said = site.instep(&["why", &post.id])?;
            Some(format!("\n    at {}: {}", site.name, said.trim_end().replace('\n', "; ")))
        };
        self.sites.iter().filter_map(why).collect()
    }

    /// Describes each article that has outlived its withdrawal.
    pub fn leftovers(&self, workload: &Workload) -> Vec<String> {
        let mut leftovers = Vec::new();
        for site in &self.sites {
            let withdrawn = workload.posts().filter(|post| workload.is_withdrawn(post));
            let held = withdrawn.filter(|post| site.node.has(&post.article()));
            leftovers.extend(held.map(|post| format!("{} still holds the withdrawn {post}", site.name)));
        }
        leftovers
    }

    /// Describes each article that went, or was offered, where the settings do not let it go.
    ///
    /// It needs no wait of its own: while the last article made its two hops, others had time to stray.
    pub fn leaks(&self, workload: &Workload) -> Vec<String> {
        let mut leaks = Vec::new();
        for site in &self.sites {
            let offers =
                ["CHECK", "TAKETHIS", "IHAVE"].map(|verb| site.entrance.commands.arguments(verb)).concat();
            assert!(!offers.is_empty(), "no offer to {} was seen, so no leak could be", site.name);
            for post in workload.posts() {
                let reach = post.reach();
                if !reach.holders.contains(site.name) && site.node.has(&post.article()) {
                    leaks.push(format!("{} holds {post}, which should be kept from it", site.name));
                } else if !reach.offered_to.contains(site.name) && offers.contains(&post.id) {
                    leaks.push(format!("{} was offered {post}, which should not be sent to it", site.name));
                }
            }
        }
        leaks
    }
}
