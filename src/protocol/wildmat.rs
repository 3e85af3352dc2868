//! Patterns over Group IDs (RFC 3977 §4), and over newsgroups as INN's `newsfeeds` has them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::{Chars, FromStr};
use std::sync::Arc;

use super::encoding::serde_as_text;

/// The longest argument of a command (RFC 3977 §3.1). It also bounds the work per character matched.
const MAX_ELEMENT: usize = 497;

/// Comma-separated patterns with `*`, `?` and `[…]`. A leading `!` negates; the last match decides.
///
/// A leading `@` is poison: it negates, and also excludes every crosspost to the group. A class is negated by `!` for a
/// Group ID, as in Unseenet, and by `^` for a newsgroup, as in INN.
///
/// The text holds no white space or control characters, so it is safe to put into a command.
#[derive(Clone, PartialEq, Eq)]
pub struct Wildmat {
    text: Arc<str>,
    elements: Arc<[Element]>,
}

/// Why a text is not a [`Wildmat`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseWildmatError {
    /// The pattern holds white space.
    #[error("a pattern cannot hold white space; separate its parts with a comma alone")]
    WhiteSpace,
    /// The pattern holds a control character.
    #[error("a pattern cannot hold control characters")]
    ControlCharacter,
    /// A character class does not end.
    #[error("a [ in the pattern has no closing ]")]
    UnclosedClass,
    /// An element is empty, or only a `!`.
    #[error("the pattern has an empty part; look for a stray comma or !")]
    EmptyElement,
    /// One element is longer than a command could carry.
    #[error("a part of the pattern is longer than {MAX_ELEMENT} bytes")]
    ElementTooLong,
}

#[derive(PartialEq, Eq)]
struct Element {
    negated: bool,
    is_poison: bool,
    tokens: Vec<Token>,
    newsgroup_tokens: Vec<Token>,
}

#[derive(PartialEq, Eq)]
enum Token {
    Star,
    AnyCharacter,
    Literal(char),
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Wildmat {
    /// The pattern `*`.
    pub fn everything() -> Self {
        let star = || vec![Token::Star];
        let element = Element { negated: false, is_poison: false, tokens: star(), newsgroup_tokens: star() };
        Self { text: "*".into(), elements: [element].into() }
    }

    /// The empty pattern.
    pub fn nothing() -> Self {
        Self { text: "".into(), elements: [].into() }
    }

    /// Parses another operator's pattern, dropping malformed and poison elements.
    pub fn lossy(text: &str) -> Self {
        let valid: Vec<_> = text
            .split(',')
            .filter(|text| Element::parse(text).is_ok_and(|element| !element.is_poison))
            .collect();
        valid.join(",").parse().unwrap_or_else(|_| Self::nothing())
    }

    /// Whether the pattern matches this whole Group ID.
    pub fn matches(&self, text: &str) -> bool {
        let deciding = self.elements.iter().rfind(|element| spell(&element.tokens, text));
        deciding.is_some_and(|element| !element.negated)
    }

    /// Whether the pattern selects an article in these groups: one is wanted, and none is poison.
    pub fn covers<'a>(&self, groups: impl IntoIterator<Item = &'a str>) -> bool {
        let mut is_wanted = false;
        for element in groups.into_iter().filter_map(|group| self.deciding(group)) {
            if element.is_poison {
                return false;
            }
            is_wanted |= !element.negated;
        }
        is_wanted
    }

    /// Whether the pattern marks this group as poison.
    pub fn poisons(&self, group: &str) -> bool {
        self.deciding(group).is_some_and(|element| element.is_poison)
    }

    /// The pattern with `!` in place of poison, which no command understands.
    #[must_use]
    pub fn without_poison(&self) -> Self {
        let harmless =
            |text: &str| text.strip_prefix('@').map_or_else(|| text.into(), |rest| format!("!{rest}"));
        self.text
            .split(',')
            .map(harmless)
            .collect::<Vec<_>>()
            .join(",")
            .parse()
            .unwrap_or_else(|_| self.clone())
    }

    /// The first character that means something in `newsfeeds` and nothing here.
    pub fn foreign_character(&self) -> Option<char> {
        self.text.chars().find(|character| matches!(character, '\\' | '/' | ':' | '$'))
    }

    fn deciding(&self, group: &str) -> Option<&Element> {
        let is_group_id = group.contains('@');
        self.elements.iter().rfind(|element| {
            spell(if is_group_id { &element.tokens } else { &element.newsgroup_tokens }, group)
        })
    }

    /// Whether the pattern plainly matches nothing, as the empty one and `!*` do.
    pub fn is_nothing(&self) -> bool {
        let last_telling = self.elements.iter().rfind(|element| !element.negated || element.is_catch_all());
        last_telling.is_none_or(|element| element.negated)
    }

    /// Whether the pattern plainly matches no Group ID with this name, whoever owns the group.
    pub fn excludes_name(&self, name: &str) -> bool {
        let start = format!("{name}@");
        let may_match = |element: &Element| {
            let fixed = element.tokens.iter().take_while(|token| **token != Token::Star);
            fixed.zip(start.chars()).all(|(token, character)| token.matches(character))
        };
        let matches_all =
            |element: &Element| element.tokens.last() == Some(&Token::Star) && spell(&element.tokens, &start);
        let last_telling = (self.elements.iter())
            .rfind(|element| if element.negated { matches_all(element) } else { may_match(element) });
        last_telling.is_none_or(|element| element.negated)
    }

    /// Whether the pattern plainly matches everything: it has a `*`, and no exception after that.
    pub fn is_everything(&self) -> bool {
        let last_telling = self.elements.iter().rfind(|element| element.negated || element.is_catch_all());
        last_telling.is_some_and(|element| !element.negated)
    }
}

impl Element {
    fn parse(text: &str) -> Result<Self, ParseWildmatError> {
        let pattern = text.strip_prefix(['!', '@']).unwrap_or(text);
        if pattern.is_empty() {
            return Err(ParseWildmatError::EmptyElement);
        }
        if pattern.len() > MAX_ELEMENT {
            return Err(ParseWildmatError::ElementTooLong);
        }
        if pattern.contains(char::is_whitespace) {
            return Err(ParseWildmatError::WhiteSpace);
        }
        if pattern.contains(char::is_control) {
            return Err(ParseWildmatError::ControlCharacter);
        }
        Ok(Self {
            negated: pattern.len() < text.len(),
            is_poison: text.starts_with('@'),
            tokens: Token::parse_all(pattern, '!')?,
            newsgroup_tokens: Token::parse_all(pattern, '^')?,
        })
    }

    fn is_catch_all(&self) -> bool {
        self.tokens.iter().all(|token| *token == Token::Star)
    }
}

/// Whether the tokens match all of `text`.
fn spell(tokens: &[Token], text: &str) -> bool {
    let (mut tokens, mut text) = (tokens.iter(), text.chars());
    // Only the latest star is ever retried, which rules out exponential backtracking.
    let mut after_star = None;
    loop {
        let agrees = match tokens.next() {
            Some(Token::Star) if tokens.len() == 0 => return true,
            Some(Token::Star) => {
                after_star = Some((tokens.clone(), text.clone()));
                true
            }
            Some(token) => text.next().is_some_and(|character| token.matches(character)),
            None if text.as_str().is_empty() => return true,
            None => false,
        };
        if !agrees {
            let Some((star_tokens, star_text)) = &mut after_star else { return false };
            if star_text.next().is_none() {
                return false;
            }
            (tokens, text) = (star_tokens.clone(), star_text.clone());
        }
    }
}

impl Token {
    /// Parses one element, in which `negation` negates a class.
    fn parse_all(pattern: &str, negation: char) -> Result<Vec<Self>, ParseWildmatError> {
        let (mut tokens, mut rest) = (Vec::new(), pattern.chars());
        while let Some(character) = rest.next() {
            tokens.push(match character {
                '*' => Self::Star,
                '?' => Self::AnyCharacter,
                '[' => Self::parse_class(&mut rest, negation).ok_or(ParseWildmatError::UnclosedClass)?,
                _ => Self::Literal(character),
            });
        }
        Ok(tokens)
    }

    /// Reads what follows a `[`. A `]` in first place and a `-` in last place stand for themselves.
    fn parse_class(rest: &mut Chars<'_>, negation: char) -> Option<Self> {
        let negated = rest.as_str().starts_with(negation);
        if negated {
            rest.next();
        }
        let mut ranges = Vec::new();
        loop {
            let low = rest.next()?;
            if low == ']' && !ranges.is_empty() {
                return Some(Self::Class { negated, ranges });
            }
            let is_range = rest.as_str().starts_with('-') && !rest.as_str().starts_with("-]");
            let high = if is_range { rest.nth(1)? } else { low };
            // A reversed range matches nothing in Unseenet, and its first character in INN.
            ranges.push(low..=if negation == '^' { high.max(low) } else { high });
        }
    }

    fn matches(&self, character: char) -> bool {
        match self {
            Self::Star | Self::AnyCharacter => true,
            Self::Literal(literal) => *literal == character,
            Self::Class { negated, ranges } => {
                ranges.iter().any(|range| range.contains(&character)) != *negated
            }
        }
    }
}

impl FromStr for Wildmat {
    type Err = ParseWildmatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.is_empty() {
            return Ok(Self::nothing());
        }
        Ok(Self {
            text: text.into(),
            elements: text.split(',').map(Element::parse).collect::<Result<_, _>>()?,
        })
    }
}

impl fmt::Display for Wildmat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Wildmat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Wildmat").field(&self.text).finish()
    }
}

serde_as_text!(Wildmat);

#[cfg(test)]
mod tests {
    use super::*;

    fn wildmat(text: &str) -> Wildmat {
        text.parse().unwrap()
    }

    #[test]
    fn the_last_match_decides() {
        let pattern = wildmat("*,!alt.*,alt.rust@*");
        assert!(pattern.matches("talk@x") && pattern.matches("alt.rust@x"));
        assert!(!pattern.matches("alt.other@x"));
    }

    #[test]
    fn classes_match_one_character() {
        for (pattern, yes, no) in [("[a-c]?", "bæ", "dx"), ("[!a-c]", "d", "a"), ("[]-]", "-", "a")] {
            assert!(wildmat(pattern).matches(yes) && !wildmat(pattern).matches(no), "{pattern}");
        }
    }

    #[test]
    fn newsgroups_are_matched_as_in_newsfeeds() {
        for (pattern, groups, is_covered) in [
            ("*,@alt.binaries.*", "alt.binaries.x", false),
            ("*,@alt.binaries.*", "misc.test,alt.binaries.x", false),
            ("*,!alt.binaries.*", "misc.test,alt.binaries.x", true),
            ("*,@alt.*,!alt.x", "misc.test,alt.x", true),
            ("@alt.*,*", "alt.x", true),
            ("[^a]", "b", true),
            ("[!a]", "b", false),
            ("[!a]", "a", true),
            ("[m-a]", "m", true),
        ] {
            assert_eq!(wildmat(pattern).covers(groups.split(',')), is_covered, "{pattern} {groups}");
        }
        assert_eq!(wildmat("*,@a.*,b@*").without_poison(), wildmat("*,!a.*,b@*"));
    }

    #[test]
    fn many_stars_do_not_blow_up() {
        assert!(!wildmat(&format!("{}b", "*a".repeat(200))).matches(&"a".repeat(10_000)));
    }

    #[test]
    fn knows_the_two_extremes() {
        assert!(["", "!a", "a,!*"].iter().all(|text| wildmat(text).is_nothing()));
        assert!(["*", "!a,*", "*,a"].iter().all(|text| wildmat(text).is_everything()));
        assert!(["a", "*,!a"].map(wildmat).iter().all(|some| !some.is_nothing() && !some.is_everything()));
        assert_eq!(wildmat("*"), Wildmat::everything());
    }

    #[test]
    fn a_name_is_excluded_only_if_no_owner_could_match() {
        for text in ["", "talk@*", "comp.*", "*,!profile@*", "*,!p*", "profile.*", "*,!*@*,talk@a"] {
            assert!(wildmat(text).excludes_name("profile"), "{text}");
        }
        for text in ["*", "p*", "*@a", "profile@a", "?rofile@*", "*,!profile@a*", "*,!profile@", "!p*,*"] {
            assert!(!wildmat(text).excludes_name("profile"), "{text}");
        }
    }

    #[test]
    fn says_what_is_wrong() {
        use ParseWildmatError::*;
        for (text, error) in [
            ("a, b", WhiteSpace),
            ("a\0", ControlCharacter),
            ("[a", UnclosedClass),
            ("a,", EmptyElement),
            ("!", EmptyElement),
            (&"a".repeat(498), ElementTooLong),
        ] {
            assert_eq!(text.parse::<Wildmat>(), Err(error), "{text}");
        }
    }
}
