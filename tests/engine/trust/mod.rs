//! An operator with the engine is never worse off than with the server alone: nothing is lost, nothing leaks.

mod blame;
mod custody;
mod leaks;
mod order;
mod stuck;

use crate::pair::Pair;
use crate::support::{Answer, Article, Author, Reply, ScriptedPeer};

/// A group that both nodes carry and whose posts are not delayed. The engine has made its first pass.
fn shared_group(pair: &Pair) -> Article {
    let group = Author::new(0).chat_group("chat").sign();
    pair.home.load([&group]);
    pair.bob.load([&group]);
    pair.engine.sync();
    group
}

fn says(line: &str) -> Answer {
    Answer::Reply(Reply::line(line))
}

impl Pair {
    /// Makes bob answer every command with this verb as `answer` says.
    fn break_bob(
        &mut self,
        verb: &'static str,
        answer: impl Fn() -> Answer + Send + Sync + 'static,
    ) -> ScriptedPeer {
        self.script_bob(ScriptedPeer::new(self.bob.address(), move |request, _| {
            if request.verb() == verb { answer() } else { Answer::Relay }
        }))
    }
}
