//! The setting of most tests.

use crate::support::{Engine, Link, Node, ScriptedPeer};

/// An engine beside `home`, with one peer, `bob`. Neither node peers by itself.
pub struct Pair {
    pub engine: Engine,
    pub home: Node,
    pub bob: Node,
}

impl Pair {
    pub fn start() -> Self {
        Self::start_with(|_| {})
    }

    /// `adjust` may change any settings before the nodes start.
    pub fn start_with(adjust: impl FnOnce(&mut Self)) -> Self {
        let mut pair = Self { engine: Engine::new(), home: Node::new("home"), bob: Node::new("bob") };
        pair.home.peer(pair.engine.as_peer().passive());
        pair.bob.peer(pair.engine.as_peer().passive());
        pair.engine.home(&pair.home).peer(pair.bob.as_peer());
        adjust(&mut pair);
        pair.home.start();
        pair.bob.start();
        pair
    }

    /// Gives the engine a second peer.
    pub fn add_peer(&mut self, name: &str) -> Node {
        let mut node = Node::new(name);
        node.peer(self.engine.as_peer().passive()).start();
        self.engine.peer(node.as_peer());
        node
    }

    /// Routes the engine's connections to bob through a link that records them.
    pub fn watch_bob(&mut self) -> Link {
        let link = Link::to(self.bob.address());
        self.engine.peer(self.bob.as_peer().at(link.address()));
        link
    }

    /// Routes the engine's connections to home through a link that records them.
    pub fn watch_home(&mut self) -> Link {
        let link = Link::to(self.home.address());
        self.engine.set("home.address", link.address().to_string());
        link
    }

    /// Makes the engine reach `script` when it dials bob.
    pub fn script_bob(&mut self, script: ScriptedPeer) -> ScriptedPeer {
        self.engine.peer(self.bob.as_peer().at(script.address()));
        script
    }

    pub fn make_bob_lack(&mut self, capabilities: &'static [&str]) -> ScriptedPeer {
        self.script_bob(ScriptedPeer::lacking(self.bob.address(), capabilities))
    }

    /// Makes the engine dial bob directly again.
    pub fn mend_bob(&mut self) {
        self.engine.peer(self.bob.as_peer());
    }

    #[track_caller]
    pub fn assert_in_step(&self) {
        self.home.assert_in_step_with(&self.bob);
    }
}
