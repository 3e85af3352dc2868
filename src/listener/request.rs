//! Command lines as clients send them. No I/O.

use crate::nntp::{REMOVALS, parse_time};
use crate::protocol::{BlobId, GroupId, MessageId, PublicKey, Timestamp, Wildmat};

/// The longest command line without its CRLF (RFC 3977 §3.1).
const LINE: usize = 510;

/// What of an article is asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Article,
    Head,
    Body,
    Stat,
    Header(String),
}

/// Which articles are asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Id(MessageId),
    /// By a first and last number in the selected group.
    Numbers(u64, u64),
    /// The current one of the selected group.
    Current,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Capabilities,
    Date,
    Help,
    Quit,
    ModeReader,
    ModeStream,
    ListNodeInfo,
    ListHeaders,
    Peer(PublicKey),
    PeerProof(String),
    User(String),
    Pass(String),
    Reconcile,
    Removals,
    Manifests,
    NewNews(Wildmat, Timestamp),
    /// None for a name that no group can have.
    Group(Option<GroupId>),
    Read(Part, Selector),
    Blob(BlobId),
    /// Whether the algorithm named is `DEFLATE`.
    Compress(bool),
    IHave(MessageId),
    Check(MessageId),
    /// Its article follows even if the Message-ID is malformed.
    TakeThis(Option<MessageId>),
    /// A line with nothing on it, which gets no reply.
    Empty,
    /// A known command with wrong arguments, or an overlong line.
    Malformed,
    Unknown,
}

impl Request {
    /// Reads a line without its end.
    pub fn parse(line: &[u8]) -> Self {
        let Some(line) = text(line) else { return Self::Malformed };
        let words: Vec<_> = line.split_ascii_whitespace().collect();
        let Some((name, arguments)) = words.split_first() else { return Self::Empty };
        let keyword = arguments.first().map(|word| word.to_ascii_uppercase()).unwrap_or_default();
        let id = || arguments.first().and_then(|id| MessageId::parse(id.as_bytes()));
        let read = |part| {
            Some(Self::Read(
                part,
                selector(arguments).filter(|at| !matches!(at, Selector::Numbers(a, b) if a != b))?,
            ))
        };
        // Names and passwords may contain spaces.
        let rest = || line.trim_start().splitn(3, [' ', '\t']).nth(2).map(str::to_owned);
        let request = match (name.to_ascii_uppercase().as_str(), keyword.as_str()) {
            ("ARTICLE", _) => read(Part::Article),
            ("CHECK", _) => id().map(Self::Check),
            ("TAKETHIS", _) => Some(Self::TakeThis(id())),
            ("IHAVE", _) => id().map(Self::IHave),
            ("HEAD", _) => read(Part::Head),
            ("BODY", _) => read(Part::Body),
            ("STAT", _) => read(Part::Stat),
            ("HDR", _) => arguments
                .split_first()
                .and_then(|(name, at)| Some(Self::Read(Part::Header((*name).to_owned()), selector(at)?))),
            ("XUN-RECONCILE", _) => Some(Self::Reconcile),
            (REMOVALS, _) => Some(Self::Removals),
            ("XUN-MANIFESTS", _) => Some(Self::Manifests),
            ("CAPABILITIES", _) => Some(Self::Capabilities),
            ("DATE", _) => Some(Self::Date),
            ("HELP", _) => Some(Self::Help),
            ("QUIT", _) => Some(Self::Quit),
            ("MODE", "READER") => Some(Self::ModeReader),
            ("MODE", "STREAM") => Some(Self::ModeStream),
            ("LIST", "UNSEENET.NODEINFO" | "UNSEENET-NODEINFO") => Some(Self::ListNodeInfo),
            ("LIST", "HEADERS") => Some(Self::ListHeaders),
            ("XUN-PEER", _) => arguments.first().and_then(|key| key.parse().ok()).map(Self::Peer),
            ("XUN-PEER-PROOF", _) => arguments.first().map(|&proof| Self::PeerProof(proof.to_owned())),
            ("AUTHINFO", "USER") => rest().map(Self::User),
            ("AUTHINFO", "PASS") => rest().map(Self::Pass),
            ("NEWNEWS", _) => new_news(arguments),
            ("GROUP", _) => arguments.first().map(|group| Self::Group(GroupId::parse(group))),
            ("BLOB", _) => arguments.first().and_then(|id| BlobId::parse(id)).map(Self::Blob),
            ("COMPRESS", _) => (arguments.len() == 1).then_some(Self::Compress(keyword == "DEFLATE")),
            ("MODE" | "AUTHINFO", _) => None,
            _ => Some(Self::Unknown),
        };
        request.unwrap_or(Self::Malformed)
    }

    /// Whether a connection that found no free place may still do this. Home asks for blobs as a stranger.
    pub(super) fn is_for_the_lobby(&self) -> bool {
        self.is_login() || matches!(self, Self::Blob(_) | Self::Empty)
    }

    /// Whether the answer shows any of home's articles or groups.
    pub(super) fn reads_home(&self) -> bool {
        matches!(self, Self::Read(..) | Self::NewNews(..) | Self::Group(_))
    }

    /// Whether this is needed for logging in, and so never has to wait for strangers.
    pub(super) fn is_login(&self) -> bool {
        matches!(
            self,
            Self::Capabilities
                | Self::Peer(_)
                | Self::PeerProof(_)
                | Self::User(_)
                | Self::Pass(_)
                | Self::Quit
        )
    }
}

/// A line that every server divides into the same words as we do.
pub(super) fn text(line: &[u8]) -> Option<&str> {
    let is_doubtful = |c: char| (c.is_control() || c.is_whitespace()) && c != ' ' && c != '\t';
    str::from_utf8(line).ok().filter(|text| text.len() <= LINE && !text.contains(is_doubtful))
}

fn selector(arguments: &[&str]) -> Option<Selector> {
    match *arguments {
        [] => Some(Selector::Current),
        [id] if id.starts_with('<') => MessageId::parse(id.as_bytes()).map(Selector::Id),
        [numbers] => {
            let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
            Some(Selector::Numbers(
                first.parse().ok()?,
                if last.is_empty() { u64::MAX } else { last.parse().ok()? },
            ))
        }
        _ => None,
    }
}

fn new_news(arguments: &[&str]) -> Option<Request> {
    let [groups, day, time, ..] = arguments else { return None };
    let century = if day.len() == 6 { "20" } else { "" };
    Some(Request::NewNews(groups.parse().ok()?, parse_time(&format!("{century}{day}{time}"))?))
}
