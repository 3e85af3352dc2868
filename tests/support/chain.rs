//! An author whose ripening chain has grown, so that a receiver can hold an outdated `ripe@`.

use serde_json::{Value, json};

use super::{Article, Author, tools};

const ITERATIONS: usize = 128;

const PROVER: &str = "
import json, sys
from unseenet.core import crypto, ripening
start = ripening.GENERATOR
for _ in range(2):
    segment = ripening.prove_segment(crypto.key_from_text(sys.argv[1]), start, int(sys.argv[2]))
    start = segment.y
    print(json.dumps(segment.to_dict()))
";

/// Two segments with real proofs.
pub struct Chain<'a> {
    author: &'a Author,
    segments: Vec<Value>,
}

impl<'a> Chain<'a> {
    pub fn of(author: &'a Author) -> Self {
        let proofs = tools::python(PROVER, &[&author.key(), &ITERATIONS.to_string()]);
        let segments = proofs.lines().map(|line| serde_json::from_str(line).expect("a segment in JSON"));
        Self { author, segments: segments.collect() }
    }

    /// The `ripe@` manifest with the first `length` segments.
    pub fn manifest(&self, length: usize) -> Article {
        let ripening = json!({ "alg": "vdf-cg1", "segments": self.segments[..length] });
        let manifest = self.author.key_bound("ripe", "channel").serial(length as u64);
        self.claiming(length, manifest.set("ripening", ripening).sign())
    }

    /// The article with a header, outside its signature, that names the end of `length` segments.
    pub fn claiming(&self, length: usize, article: Article) -> Article {
        let (t, y) =
            (length * ITERATIONS, self.segments[length - 1]["y"].as_str().expect("a form in base64"));
        let text = format!("Key-Ripening: vdf-cg1; t={t}; y={y}\r\n{}", article.text());
        Article { bytes: text.into_bytes(), ..article }
    }
}
