//! The shape of `instep.toml`, and the rules that span several keys.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Config, HomeConfig, Limits, Password, PeerConfig, ServerConfig, Url};
use crate::nntp::Address;
use crate::protocol::{
    GroupId, KeyBound, MAX_ARTICLE, MinRipe, Policy, PublicKey, VERIFIES_RIPENING, Wildmat,
};
use crate::reconcile::Scope;

const DEFAULT_REPAIR_DAYS: u16 = 7;
const DEFAULT_MAX_AGED_MANIFESTS: u64 = 5000;
/// INN's own defaults for `maxartsize` and `artcutoff`.
const DEFAULT_MAX_SIZE: usize = 1_000_000;
const DEFAULT_RETENTION_DAYS: u32 = 10;

/// What is wrong, and at which byte of the file.
pub(super) struct Mistake {
    pub at: usize,
    pub cause: String,
}

fn mistake<T>(value: &Spanned<T>, cause: impl ToString) -> Mistake {
    Mistake { at: value.span().start, cause: cause.to_string() }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    data_dir: Option<PathBuf>,
    name: Option<Spanned<String>>,
    listen: Option<Spanned<String>>,
    http: Option<Spanned<String>>,
    repair_http: Option<Spanned<String>>,
    socks: Option<Address>,
    key_bound: Option<Spanned<Value>>,
    #[serde(default)]
    key_bound_names: BTreeMap<String, Spanned<usize>>,
    home: Option<Home>,
    policy: Option<Spanned<EmbeddedPolicy>>,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    peer: Vec<Peer>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Home {
    address: Spanned<Address>,
    transit_address: Option<Spanned<Address>>,
    ca_file: Option<Spanned<PathBuf>>,
    user: Option<Spanned<String>>,
    password: Option<Password>,
    feed_password: Option<Password>,
    max_size: Option<NonZeroU32>,
    retention_days: Option<NonZeroU16>,
    key_vault: Option<PathBuf>,
    passphrase_file: Option<PathBuf>,
    node_config: Option<PathBuf>,
    max_aged_manifests: Option<Spanned<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct EmbeddedPolicy {
    min_pow: Option<u8>,
    min_ripe: Option<MinRipe>,
    max_size: Option<Spanned<usize>>,
    profiles: Option<Stance>,
    avatars: Option<Stance>,
    sites: Option<Stance>,
    excludes: Option<Wildmat>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Stance {
    Accept,
    Refuse,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Peer {
    name: Spanned<String>,
    address: Spanned<Address>,
    transit_address: Option<Spanned<Address>>,
    ca_file: Option<Spanned<PathBuf>>,
    path_identity: Option<Spanned<String>>,
    user: Option<Spanned<String>>,
    key: Option<Spanned<PublicKey>>,
    password: Option<Password>,
    groups: Option<Spanned<Wildmat>>,
    pull: Option<Spanned<Wildmat>>,
    accept: Option<Spanned<Wildmat>>,
    #[serde(default)]
    via_socks: bool,
    url: Option<Spanned<String>>,
    repair_days: Option<u16>,
}

pub(super) fn parse(text: &str, directory: &Path) -> Result<Config, Mistake> {
    let file: File = toml::from_str(text).map_err(|error| Mistake {
        at: error.span().unwrap_or_default().start,
        cause: error.message().to_owned(),
    })?;
    let home = match (file.home, file.policy) {
        (Some(_), Some(policy)) => {
            return Err(mistake(
                &policy,
                "[policy] is for the embedded store; with [home], the server's own policy holds",
            ));
        }
        (Some(home), None) => HomeConfig::Server(server(home, directory)?),
        (None, policy) => {
            HomeConfig::Embedded(embedded(policy.map(Spanned::into_inner).unwrap_or_default())?)
        }
    };
    let (key_bound, scope) = file.key_bound.as_ref().map_or_else(|| Ok((None, Scope::all())), prefixes)?;
    let [listen, http, repair_http] = sockets([&file.listen, &file.http, &file.repair_http])?;
    Ok(Config {
        data_dir: directory.join(file.data_dir.unwrap_or_else(|| "instep-data".into())),
        name: file.name.as_ref().map(name).transpose()?,
        listen,
        http,
        repair_http,
        key_bound,
        scope,
        key_bound_names: names(&file.key_bound_names)?,
        home,
        limits: file.limits,
        peers: peers(file.peer, file.socks.as_ref(), directory)?,
        socks: file.socks,
    })
}

fn sockets<const N: usize>(
    written: [&Option<Spanned<String>>; N],
) -> Result<[Option<SocketAddr>; N], Mistake> {
    let mut sockets = [None; N];
    for (at, text) in written.into_iter().enumerate().filter_map(|(at, text)| Some((at, text.as_ref()?))) {
        let socket = socket(text)?;
        if socket.port() != 0 && sockets.contains(&Some(socket)) {
            return Err(mistake(text, "`listen`, `http` and `repair_http` need different ports"));
        }
        sockets[at] = Some(socket);
    }
    Ok(sockets)
}

fn url(text: &str) -> Option<(Address, String)> {
    let uri: hyper::Uri = text.trim().parse().ok()?;
    let (is_tls, default_port) = match uri.scheme_str()? {
        "http" => (false, ":80"),
        "https" => (true, ":443"),
        _ => return None,
    };
    let authority =
        uri.authority().filter(|authority| uri.query().is_none() && !authority.as_str().contains('@'))?;
    let port = authority
        .as_str()
        .strip_prefix(authority.host())
        .filter(|port| !port.is_empty())
        .unwrap_or(default_port);
    let address: Address = format!("{}{port}", authority.host()).parse().ok()?;
    Some((if is_tls { address.with_tls() } else { address }, uri.path().trim_end_matches('/').to_owned()))
}

/// Refuses a `ca_file` without TLS, since the operator would believe that the connections are protected.
fn ca_file(
    written: Option<&Spanned<PathBuf>>,
    has_tls: bool,
    directory: &Path,
) -> Result<Option<PathBuf>, Mistake> {
    match written {
        Some(path) if !has_tls => Err(mistake(path, "`ca_file` is for TLS: begin the address with nntps://")),
        _ => Ok(written.map(|path| directory.join(path.get_ref()))),
    }
}

/// A port alone, or `localhost`, means loopback.
fn socket(text: &Spanned<String>) -> Result<SocketAddr, Mistake> {
    let written = text.get_ref().trim();
    let port = written.strip_prefix("localhost:").unwrap_or(written).parse::<u16>();
    let socket = port.map(|port| SocketAddr::from(([127, 0, 0, 1], port))).or_else(|_| written.parse());
    socket.map_err(|_| {
        mistake(
            text,
            format!("cannot listen on {written:?}: write an IP address and port, such as \"127.0.0.1:1120\""),
        )
    })
}

fn name(text: &Spanned<String>) -> Result<String, Mistake> {
    let name = text.get_ref();
    if name.trim().is_empty() || name.len() > 128 || name.contains(char::is_control) {
        return Err(mistake(text, "a name has 1 to 128 bytes and no control characters"));
    }
    Ok(name.clone())
}

/// A pattern that was copied from `newsfeeds` must mean the same here, or else be refused.
fn pattern(written: Option<Spanned<Wildmat>>) -> Result<Wildmat, Mistake> {
    let Some(written) = written else { return Ok(Wildmat::everything()) };
    let advice = match written.get_ref().foreign_character() {
        None => return Ok(written.into_inner()),
        Some('/') => "a pattern cannot hold /; distributions belong in home's newsfeeds",
        Some(':') => {
            "a pattern cannot hold a colon; write only the list of groups, and leave flags in newsfeeds"
        }
        Some('$') => "a pattern cannot hold $; write out what the variable stands for",
        Some(_) => "a pattern cannot hold a backslash; to match * or ? itself, put it in [ ]",
    };
    Err(mistake(&written, advice))
}

fn prefixes(value: &Spanned<Value>) -> Result<(Option<Vec<String>>, Scope), Mistake> {
    if value.get_ref().as_str() == Some("all") {
        return Ok((None, Scope::all()));
    }
    let prefixes: Vec<String> = (value.get_ref().clone().try_into()).map_err(|_| {
        mistake(value, "`key_bound` is \"all\" or a list of hex prefixes, such as [\"0\", \"a7\"]")
    })?;
    let scope = Scope::with_prefixes(&prefixes).map_err(|error| mistake(value, error))?;
    Ok((Some(prefixes.iter().map(|prefix| prefix.to_ascii_lowercase()).collect()), scope))
}

fn names(extra: &BTreeMap<String, Spanned<usize>>) -> Result<KeyBound, Mistake> {
    let mut table = KeyBound::default();
    for (name, limit) in extra {
        if GroupId::parse(&format!("{name}@{}", "a".repeat(16))).is_none() || *limit.get_ref() > MAX_ARTICLE {
            return Err(mistake(
                limit,
                format!("write a group name and its limit in bytes, at most {MAX_ARTICLE}"),
            ));
        }
        table.insert(name, *limit.get_ref());
    }
    Ok(table)
}

fn server(home: Home, directory: &Path) -> Result<ServerConfig, Mistake> {
    let addresses = [&home.address, home.transit_address.as_ref().unwrap_or(&home.address)];
    if let Some(onion) = addresses.into_iter().find(|address| address.get_ref().is_onion()) {
        return Err(mistake(onion, "home is dialled directly: give the server's --listen address"));
    }
    let has_tls = addresses.iter().any(|address| address.get_ref().is_tls());
    let ca_file = ca_file(home.ca_file.as_ref(), has_tls, directory)?;
    let [address, transit_address] =
        addresses.map(|address| address.get_ref().clone().trusting(ca_file.as_deref()));
    let max_aged_manifests = match &home.max_aged_manifests {
        None => Some(DEFAULT_MAX_AGED_MANIFESTS),
        Some(value) if value.get_ref().as_str() == Some("unlimited") => None,
        Some(value) => Some(
            value
                .get_ref()
                .clone()
                .try_into()
                .map_err(|_| mistake(value, "`max_aged_manifests` is a number or \"unlimited\""))?,
        ),
    };
    Ok(ServerConfig {
        address,
        transit_address,
        user: home.user.as_ref().map(name).transpose()?,
        password: home.password,
        feed_password: home.feed_password,
        max_size: home.max_size.map_or(DEFAULT_MAX_SIZE, |size| size.get() as usize),
        retention_days: home.retention_days.map_or(DEFAULT_RETENTION_DAYS, |days| days.get().into()),
        key_vault: home.key_vault.map(|path| directory.join(path)),
        passphrase_file: home.passphrase_file.map(|path| directory.join(path)),
        node_config: home.node_config.map(|path| directory.join(path)),
        max_aged_manifests,
    })
}

fn embedded(written: EmbeddedPolicy) -> Result<Policy, Mistake> {
    if let Some(size) =
        written.max_size.as_ref().filter(|size| !(MAX_ARTICLE / 2..=MAX_ARTICLE).contains(size.get_ref()))
    {
        return Err(mistake(size, format!("`max_size` is {} to {MAX_ARTICLE} bytes", MAX_ARTICLE / 2)));
    }
    let default = Policy::default();
    let accepts = |stance: Option<Stance>, default| stance.map_or(default, |stance| stance == Stance::Accept);
    let mut excludes = written.excludes.unwrap_or(default.excludes);
    if !VERIFIES_RIPENING {
        // The node information publishes `excludes`, so peers do not send what this build cannot verify.
        let separator = if excludes.is_nothing() { "" } else { "," };
        excludes = format!("{excludes}{separator}ripe@*").parse().unwrap_or(excludes);
    }
    Ok(Policy {
        min_pow: written.min_pow.map_or(default.min_pow, u32::from),
        min_ripe: written.min_ripe.unwrap_or(default.min_ripe),
        max_size: written.max_size.map_or(default.max_size, Spanned::into_inner),
        profiles: accepts(written.profiles, default.profiles),
        avatars: accepts(written.avatars, default.avatars),
        sites: accepts(written.sites, default.sites),
        excludes,
        state_only: true,
        ..default
    })
}

fn peers(written: Vec<Peer>, socks: Option<&Address>, directory: &Path) -> Result<Vec<PeerConfig>, Mistake> {
    let mut peers: Vec<PeerConfig> = Vec::new();
    for peer in written {
        let path_identity = peer.path_identity.as_ref().map(name).transpose()?;
        let user = peer.user.as_ref().map(name).transpose()?;
        let name = name(&peer.name)?;
        if peers.iter().any(|other| other.name == name) {
            return Err(mistake(&peer.name, format!("there is already a peer named {name:?}")));
        }
        if let Some(key) = &peer.key
            && let Some(other) = peers.iter().find(|other| other.key.as_ref() == Some(key.get_ref()))
        {
            return Err(mistake(key, format!("peer {:?} already has this key", other.name)));
        }
        let proxy_for = |address: &Address, at: usize| match socks {
            _ if !(peer.via_socks || address.is_onion()) => Ok(None),
            Some(socks) => Ok(Some(socks.clone())),
            None => Err(Mistake {
                at,
                cause: format!(
                    "peer {name:?} is reached through a proxy: set `socks`, such as \"127.0.0.1:9050\" for \
                     a system Tor"
                ),
            }),
        };
        let proxy = proxy_for(peer.address.get_ref(), peer.address.span().start)?;
        let url = |text: &Spanned<String>| {
            let (address, base_path) = url(text.get_ref())
                .ok_or_else(|| mistake(text, "write a URL such as \"http://example.onion:1121\""))?;
            // The URL uses the peer's proxy too, since a direct connection would reveal our address.
            Ok(Url { proxy: proxy_for(&address, text.span().start)?.or(proxy.clone()), address, base_path })
        };
        let url = peer.url.as_ref().map(url).transpose()?;
        let addresses = [&peer.address, peer.transit_address.as_ref().unwrap_or(&peer.address)];
        if proxy_for(addresses[1].get_ref(), addresses[1].span().start)? != proxy {
            return Err(mistake(
                addresses[1],
                "both addresses are onions or neither, unless `via_socks` is set",
            ));
        }
        let has_tls = addresses.iter().any(|address| address.get_ref().is_tls())
            || url.as_ref().is_some_and(|url| url.address.is_tls());
        let ca_file = ca_file(peer.ca_file.as_ref(), has_tls, directory)?;
        let [address, transit_address] =
            addresses.map(|address| address.get_ref().clone().trusting(ca_file.as_deref()));
        let url = url.map(|url| Url { address: url.address.trusting(ca_file.as_deref()), ..url });
        peers.push(PeerConfig {
            name,
            path_identity: path_identity.unwrap_or_else(|| address.host().to_owned()),
            address,
            transit_address,
            user,
            proxy,
            url,
            repair_days: NonZeroU16::new(peer.repair_days.unwrap_or(DEFAULT_REPAIR_DAYS)),
            key: peer.key.map(Spanned::into_inner),
            password: peer.password,
            groups: pattern(peer.groups)?,
            pull: pattern(peer.pull)?,
            accept: pattern(peer.accept)?,
        });
    }
    Ok(peers)
}
