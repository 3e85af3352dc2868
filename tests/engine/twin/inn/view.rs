//! What readers see in a network, and how two networks differ in that.

use std::collections::{BTreeMap, BTreeSet};

use super::framing::{Connection, lines};
use super::network::{GROUPS, Network, Site};

const OCTETS_SHOWN: usize = 40;

/// The groups in which each site lists each article.
pub struct View(BTreeMap<(Site, String), BTreeSet<&'static str>>);

impl View {
    pub fn of(network: &Network) -> Self {
        let mut listed = BTreeMap::<_, BTreeSet<_>>::new();
        for site in Site::ALL {
            let mut nnrpd = Connection::new(network.server(site).reader());
            for group in GROUPS {
                nnrpd.send(&format!("GROUP {group}\r\nOVER 1-"));
            }
            for group in GROUPS {
                for id in read_listing(&mut nnrpd) {
                    listed.entry((site, id)).or_default().insert(group);
                }
            }
        }
        Self(listed)
    }

    pub fn has(&self, site: Site, id: &str) -> bool {
        self.0.contains_key(&(site, id.to_owned()))
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.keys().all(|key| self.0.contains_key(key))
    }
}

/// The Message-IDs in the answers to `GROUP` and `OVER`.
fn read_listing(nnrpd: &mut Connection) -> Vec<String> {
    let (selected, listed) = (nnrpd.status(), nnrpd.status());
    assert!(selected.starts_with("211"), "{selected}");
    if listed.starts_with("423") {
        return Vec::new();
    }
    assert!(listed.starts_with("224"), "{listed}");
    let id = |line| String::from_utf8_lossy(line).split('\t').nth(4).expect("a Message-ID").to_owned();
    lines(&nnrpd.block()).map(id).collect()
}

/// Each article that a site of `twin` shows otherwise than the same site of `native`, and in what way.
pub fn differences(native: &Network, twin: &Network) -> Vec<(Site, String, String)> {
    let (View(expected), View(found)) = (View::of(native), View::of(twin));
    let mut differences = Vec::new();
    for site in Site::ALL {
        let ids = expected.keys().chain(found.keys()).filter(|(at, _)| *at == site);
        let ids: BTreeSet<_> = ids.map(|(_, id)| id.as_str()).collect();
        let texts = texts(native, site, &ids).into_iter().zip(texts(twin, site, &ids));
        for (id, (native_text, twin_text)) in ids.into_iter().zip(texts) {
            let key = (site, id.to_owned());
            let difference = match (expected.get(&key), found.get(&key)) {
                (Some(_), None) => "lacks".to_owned(),
                (None, Some(_)) => "should not have".to_owned(),
                (expected, found) if expected != found => format!("lists in {found:?} for {expected:?}"),
                _ if native_text != twin_text => first_difference(&native_text, &twin_text),
                _ => continue,
            };
            differences.push((site, key.1, difference));
        }
    }
    differences
}

/// Each article without the fields that servers rewrite, or else the refusal to serve it.
fn texts(network: &Network, site: Site, ids: &BTreeSet<&str>) -> Vec<Vec<u8>> {
    let mut nnrpd = Connection::new(network.server(site).reader());
    for id in ids {
        nnrpd.send(&format!("ARTICLE {id}"));
    }
    let read = |_| match nnrpd.status() {
        status if status.starts_with("220") => without_path_and_xref(&nnrpd.block()),
        status => status.into_bytes(),
    };
    ids.iter().map(read).collect()
}

fn without_path_and_xref(article: &[u8]) -> Vec<u8> {
    let (mut in_body, mut is_dropped) = (false, false);
    let is_kept = |line: &&[u8]| {
        in_body |= *line == b"\r\n";
        if !matches!(line[0], b' ' | b'\t') {
            let name = line.get(..5).map(<[u8]>::to_ascii_lowercase);
            is_dropped = matches!(name.as_deref(), Some(b"path:" | b"xref:"));
        }
        in_body || !is_dropped
    };
    lines(article).filter(is_kept).collect::<Vec<_>>().concat()
}

fn first_difference(expected: &[u8], found: &[u8]) -> String {
    let at = expected.iter().zip(found).take_while(|(one, other)| one == other).count();
    let excerpt = |text: &[u8]| text[at..text.len().min(at + OCTETS_SHOWN)].escape_ascii().to_string();
    format!("has \"{}\" for \"{}\" at octet {at} of", excerpt(found), excerpt(expected))
}
