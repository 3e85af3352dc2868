//! Patterns over Group IDs (RFC 3977 §4).

use std::fmt;
use std::ops::RangeInclusive;
use std::str::{Chars, FromStr};
use std::sync::Arc;

use super::encoding::serde_as_text;

/// The longest argument of a command (RFC 3977 §3.1). It also bounds the work per character matched.
const MAX_ELEMENT: usize = 497;

/// Comma-separated patterns with `*`, `?` and `[…]`. A leading `!` negates; the last match decides.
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
    /// It holds white space.
    #[error("a pattern cannot hold white space; separate its parts with a comma alone")]
    WhiteSpace,
    /// It holds a control character.
    #[error("a pattern cannot hold control characters")]
    ControlCharacter,
    /// A character class does not end.
    #[error("a [ in the pattern has no closing ]")]
    UnclosedClass,
    /// A comma or a `!` stands beside nothing.
    #[error("the pattern has an empty part; look for a stray comma or !")]
    EmptyElement,
    /// One element is longer than a command could carry.
    #[error("a part of the pattern is longer than {MAX_ELEMENT} octets")]
    ElementTooLong,
}

#[derive(PartialEq, Eq)]
struct Element {
    negated: bool,
    tokens: Vec<Token>,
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
        Self { text: "*".into(), elements: [Element { negated: false, tokens: vec![Token::Star] }].into() }
    }

    /// The empty pattern.
    pub fn nothing() -> Self {
        Self { text: "".into(), elements: [].into() }
    }

    /// Keeps the well-formed elements, for patterns that another operator wrote.
    pub(super) fn lossy(text: &str) -> Self {
        let valid: Vec<_> = text.split(',').filter(|element| Element::parse(element).is_ok()).collect();
        valid.join(",").parse().unwrap_or_else(|_| Self::nothing())
    }

    /// Whether the pattern takes in the whole of `text`.
    pub fn matches(&self, text: &str) -> bool {
        self.elements.iter().rfind(|element| element.matches(text)).is_some_and(|element| !element.negated)
    }

    /// Whether the pattern plainly matches nothing, as the empty one and `!*` do.
    pub fn is_nothing(&self) -> bool {
        let last_telling = self.elements.iter().rfind(|element| !element.negated || element.is_catch_all());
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
        let pattern = text.strip_prefix('!').unwrap_or(text);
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
        let mut tokens = Vec::new();
        let mut rest = pattern.chars();
        while let Some(character) = rest.next() {
            tokens.push(match character {
                '*' => Token::Star,
                '?' => Token::AnyCharacter,
                '[' => Token::parse_class(&mut rest).ok_or(ParseWildmatError::UnclosedClass)?,
                _ => Token::Literal(character),
            });
        }
        Ok(Self { negated: text.starts_with('!'), tokens })
    }

    fn is_catch_all(&self) -> bool {
        self.tokens.iter().all(|token| *token == Token::Star)
    }

    fn matches(&self, text: &str) -> bool {
        let (mut tokens, mut text) = (self.tokens.iter(), text.chars());
        // Only the latest star ever needs to take more, which rules out exponential backtracking.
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
}

impl Token {
    /// Reads what follows a `[`. A `]` in first place and a `-` in last place stand for themselves.
    fn parse_class(rest: &mut Chars<'_>) -> Option<Self> {
        let negated = rest.as_str().starts_with('!');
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
            ranges.push(low..=if is_range { rest.nth(1)? } else { low });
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
