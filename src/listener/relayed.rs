//! The commands that are passed on to home. No I/O.

use bytes::Bytes;

use super::request::{Request, Selector, text};
use crate::protocol::{GroupId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Relayed {
    /// The line with its end.
    pub line: Bytes,
    pub form: Form,
}

/// What must be known of a command to pass it and its reply on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// The reply's code tells whether a block follows.
    Plain,
    Group(Option<GroupId>),
    ListGroup(Option<GroupId>),
    NodeInfo,
    /// With its time, or the end of time if we cannot read the command.
    NewNews(Timestamp),
    Manifests,
    Post,
    /// With the size, if it is a number.
    BlobPost(Option<usize>),
    Watch,
}

impl Form {
    /// Whether the client speaks again before the command is over.
    pub fn is_interactive(&self) -> bool {
        matches!(self, Self::Post | Self::BlobPost(_) | Self::Watch)
    }

    /// Whether later commands may depend on this one having gone over the same connection.
    pub fn leaves_state(&self) -> bool {
        matches!(self, Self::Group(_) | Self::ListGroup(_) | Self::BlobPost(_))
    }
}

impl Relayed {
    /// None for a command that is not for home. `request` is the same line as the listener reads it.
    pub fn of(line: &[u8], request: &Request) -> Option<Self> {
        let mut words = text(line)?.split_ascii_whitespace();
        let (name, first, second) = (words.next()?.to_ascii_uppercase(), words.next(), words.next());
        let form = match (name.as_str(), request) {
            (_, Request::ListNodeInfo) => Form::NodeInfo,
            (_, Request::NewNews(_, since)) => Form::NewNews(*since),
            ("NEWNEWS", _) => Form::NewNews(Timestamp::MAX),
            ("GROUP", _) => Form::Group(first.and_then(GroupId::parse)),
            ("LISTGROUP", _) => Form::ListGroup(first.and_then(GroupId::parse)),
            ("XUN-MANIFESTS", _) => Form::Manifests,
            ("POST", _) => Form::Post,
            ("BLOBPOST", _) => Form::BlobPost(second.and_then(|size| size.parse().ok())),
            ("XUN-WATCH", _) => Form::Watch,
            (
                "ARTICLE" | "HEAD" | "BODY" | "STAT" | "HDR" | "XHDR" | "OVER" | "XOVER" | "NEXT" | "LAST"
                | "LIST" | "NEWGROUPS" | "DATE" | "HELP" | "BLOB" | "XUN-FETCH",
                _,
            )
            | (_, Request::ModeReader) => Form::Plain,
            _ => return None,
        };
        Some(Self { line: [line, b"\r\n"].concat().into(), form })
    }

    /// Whether a peer is better served by the engine, whose connection home takes for a peer's.
    pub fn is_for_the_engine(request: &Request) -> bool {
        matches!(request, Request::Read(_, Selector::Id(_)) | Request::Manifests)
    }
}
