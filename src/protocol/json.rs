//! Canonical JSON (UN-RFC 0004 §3): each value has one spelling, and every other is refused.
//!
//! A general parser forgets the spelling and rounds large integers, so this one reads the canonical
//! grammar directly, in one pass and borrowing from the text.

use std::borrow::Cow;

use super::Refusal;
use super::refusal::require;

const MAX_DEPTH: usize = 256;
const MAX_INTEGER_DIGITS: usize = 4300;

#[derive(Debug, PartialEq)]
pub(super) enum Json<'a> {
    Null,
    Bool(bool),
    /// The digits and their sign, since an integer may be of any size.
    Integer(&'a str),
    Float(f64),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Object<'a>),
}

#[derive(Debug, PartialEq)]
pub(super) struct Object<'a> {
    members: Vec<(Cow<'a, str>, Json<'a>)>,
    /// The length of its text.
    pub bytes: usize,
}

impl<'a> Json<'a> {
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The value of an integer that fits a `T`.
    pub fn as_integer<T: std::str::FromStr>(&self) -> Option<T> {
        if let Self::Integer(digits) = self { digits.parse().ok() } else { None }
    }

    pub fn as_list(&self) -> Option<&[Json<'a>]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub fn as_object(&self) -> Option<&Object<'a>> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }
}

impl<'a> Object<'a> {
    /// Reads an article's body: one object, then only line ends.
    pub fn parse(body: &'a str) -> Result<Self, Refusal> {
        let mut reader = Reader { rest: body.trim_end_matches(['\r', '\n']) };
        let object = reader.object(1)?;
        require(reader.rest.is_empty(), Refusal::Syntax)?;
        Ok(object)
    }

    pub fn get(&self, key: &str) -> Option<&Json<'a>> {
        self.members.iter().find(|(found, _)| found == key).map(|(_, value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text()
    }
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn value(&mut self, depth: usize) -> Result<Json<'a>, Refusal> {
        match self.rest.as_bytes().first() {
            Some(b'{') => self.object(depth + 1).map(Json::Object),
            Some(b'[') => self.list(depth + 1).map(Json::List),
            Some(b'"') => self.text().map(Json::Text),
            _ => self.scalar(),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Object<'a>, Refusal> {
        require(depth <= MAX_DEPTH, Refusal::Fields)?;
        let bytes_before = self.rest.len();
        let mut members = Vec::new();
        self.expect('{')?;
        while !self.skip('}') {
            if !members.is_empty() {
                self.expect(',')?;
            }
            let key = self.text()?;
            require(members.last().is_none_or(|(previous, _)| *previous < key), Refusal::Syntax)?;
            self.expect(':')?;
            members.push((key, self.value(depth)?));
        }
        Ok(Object { members, bytes: bytes_before - self.rest.len() })
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Json<'a>>, Refusal> {
        require(depth <= MAX_DEPTH, Refusal::Fields)?;
        let mut items = Vec::new();
        self.expect('[')?;
        while !self.skip(']') {
            if !items.is_empty() {
                self.expect(',')?;
            }
            items.push(self.value(depth)?);
        }
        Ok(items)
    }

    fn text(&mut self) -> Result<Cow<'a, str>, Refusal> {
        let needs_escape = |byte| matches!(byte, b'"' | b'\\' | ..b' ');
        self.expect('"')?;
        let mut text = Cow::Borrowed(self.take_until(needs_escape));
        while !self.skip('"') {
            text.to_mut().push(self.escape().ok_or(Refusal::Syntax)?);
            text.to_mut().push_str(self.take_until(needs_escape));
        }
        Ok(text)
    }

    /// Reads an escape. Only required escapes are valid, in their shortest form.
    fn escape(&mut self) -> Option<char> {
        const SHORT: [(u8, u8); 7] = [
            (b'"', b'"'),
            (b'\\', b'\\'),
            (b'b', 8),
            (b't', b'\t'),
            (b'n', b'\n'),
            (b'f', 12),
            (b'r', b'\r'),
        ];
        let (byte, len) = match *self.rest.as_bytes() {
            [b'\\', b'u', b'0', b'0', b'0' | b'1', b'0'..=b'9' | b'a'..=b'f', ..] => {
                let byte = u8::from_str_radix(&self.rest[4..6], 16).ok()?;
                SHORT.iter().all(|&(_, meaning)| meaning != byte).then_some((byte, 6))?
            }
            [b'\\', letter, ..] => (SHORT.iter().find(|&&(short, _)| short == letter)?.1, 2),
            _ => return None,
        };
        self.rest = &self.rest[len..];
        Some(byte.into())
    }

    fn scalar(&mut self) -> Result<Json<'a>, Refusal> {
        let word = self.take_until(|byte| matches!(byte, b',' | b']' | b'}'));
        let digits = word.strip_prefix('-').unwrap_or(word);
        match word {
            "null" => Ok(Json::Null),
            "true" => Ok(Json::Bool(true)),
            "false" => Ok(Json::Bool(false)),
            "0" => Ok(Json::Integer(word)),
            _ if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                require(!digits.is_empty() && !digits.starts_with('0'), Refusal::Syntax)?;
                require(digits.len() <= MAX_INTEGER_DIGITS, Refusal::Fields)?;
                Ok(Json::Integer(word))
            }
            _ => word
                .parse()
                .ok()
                .filter(|&float| spell_float(float) == word)
                .map(Json::Float)
                .ok_or(Refusal::Syntax),
        }
    }

    /// `stop` must hold for ASCII only, so that the cut falls between characters.
    fn take_until(&mut self, stop: impl Fn(u8) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.bytes().position(stop).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn skip(&mut self, punctuation: char) -> bool {
        self.rest.strip_prefix(punctuation).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, punctuation: char) -> Result<(), Refusal> {
        require(self.skip(punctuation), Refusal::Syntax)
    }
}

/// The fewest digits that read back as `float`: positional from 1e-4 to below 1e16, else as in `1.5e-07`.
pub(super) fn spell_float(float: f64) -> String {
    if !float.is_finite() {
        return float.to_string().replace("inf", "Infinity");
    }
    let is_positional = float == 0.0 || (1e-4..1e16).contains(&float.abs());
    let shortest = if is_positional { format!("{float:?}") } else { format!("{float:e}") };

    // Between two equally near spellings the even one is canonical. Rust picks it only at a fixed precision.
    let places = shortest.split(['.', 'e']).nth(1).filter(|_| shortest.contains('.')).map_or(0, str::len);
    let even = if is_positional { format!("{float:.places$}") } else { format!("{float:.places$e}") };
    let spelling = if even.parse() == Ok(float) { even } else { shortest };

    match spelling.split_once('e').map(|(mantissa, exponent)| (mantissa, exponent.parse::<i32>())) {
        Some((mantissa, Ok(exponent))) => format!("{mantissa}e{exponent:+03}"),
        _ => spelling,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(value: &str) -> Result<(), Refusal> {
        Object::parse(&format!("{{\"a\":{value}}}\r\n")).map(drop)
    }

    #[test]
    fn takes_canonical_spellings() {
        let numbers = "0 -1 18446744073709551616 1.0 -0.0 0.0001 1e-05 1e+16 1.5e-07 2.9802322387695312e-08";
        let others = r#"NaN -Infinity null [] {} [1,[true]] "æ/\n\"\u001f" {"\n":1,"A":2}"#;
        for value in numbers.split(' ').chain(others.split(' ')) {
            assert_eq!(verdict(value), Ok(()), "{value}");
        }
    }

    #[test]
    fn refuses_all_other_spellings() {
        let numbers = "-0 01 +1 - 1. 1.50 1e5 1e16 1E+16 0.00001 1e+999 nan inf";
        let others = r#"[1,] [,1] {"b":1,"a":2} {"a":1,"a":1} "\/" "\u000a" "\u001F" "\u00e6" "open 1}"#;
        for value in numbers.split(' ').chain(others.split(' ')).chain(["", " 1", "\"\t\""]) {
            assert_eq!(verdict(value), Err(Refusal::Syntax), "{value}");
        }
    }

    #[test]
    fn bounds_depth_and_digits() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(verdict(&nested(MAX_DEPTH - 1)), Ok(()));
        assert_eq!(verdict(&nested(MAX_DEPTH)), Err(Refusal::Fields));
        assert_eq!(verdict(&"9".repeat(MAX_INTEGER_DIGITS)), Ok(()));
        assert_eq!(verdict(&"9".repeat(MAX_INTEGER_DIGITS + 1)), Err(Refusal::Fields));
    }
}
