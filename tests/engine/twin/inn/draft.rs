//! An article in parts that can still be changed.

use chrono::{DateTime, Utc};

/// All that decides where an article goes, but for its size.
#[derive(Clone)]
pub struct Route {
    pub groups: &'static str,
    pub path: &'static str,
    pub distribution: Option<&'static str>,
}

pub struct Draft {
    pub route: Route,
    pub id: String,
    pub written: DateTime<Utc>,
    /// How `written` is spelled in `Date`, in the manner of `strftime`.
    pub date_format: &'static str,
    pub subject: Vec<u8>,
    /// What stands between the name and the value of each standard field.
    pub separator: &'static str,
    pub spell_name: fn(&str) -> String,
    pub further_headers: Vec<u8>,
    pub body: Vec<u8>,
}

impl Draft {
    pub fn new(number: usize, route: Route, written: DateTime<Utc>) -> Self {
        Self {
            route,
            id: format!("<{number}@example.test>"),
            written,
            date_format: "%a, %d %b %Y %H:%M:%S +0000",
            subject: format!("Article {number}").into_bytes(),
            separator: ": ",
            spell_name: str::to_owned,
            further_headers: Vec::new(),
            body: format!("The text of article {number}.\r\n").into_bytes(),
        }
    }

    /// Adds one or more fields, given without the last line end.
    pub fn header(&mut self, field: impl AsRef<[u8]>) {
        self.further_headers.extend([field.as_ref(), b"\r\n"].concat());
    }

    /// Fills the body so that the article has this many octets, to within a line.
    pub fn grow_to(&mut self, size: usize) {
        let line = format!("{}\r\n", "0123456789".repeat(7));
        let room = size - self.to_bytes().len();
        self.body.extend(line.repeat(room / line.len()).as_bytes());
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let field = |name, value: &[u8]| {
            [(self.spell_name)(name).as_bytes(), self.separator.as_bytes(), value, b"\r\n"].concat()
        };
        [
            field("Path", self.route.path.as_bytes()),
            field("From", b"author@example.test"),
            self.further_headers.clone(),
            field("Newsgroups", self.route.groups.as_bytes()),
            self.route.distribution.map(|value| field("Distribution", value.as_bytes())).unwrap_or_default(),
            field("Subject", &self.subject),
            field("Date", self.written.format(self.date_format).to_string().as_bytes()),
            field("Message-ID", self.id.as_bytes()),
            b"\r\n".to_vec(),
            self.body.clone(),
        ]
        .concat()
    }
}
