//! Splits an expression into tokens.

use super::error::{Cause, SqlError};
use super::number::Number;
use super::tree::{Junction, Order, Place};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Name,
    String,
    Number(Number),
    Boolean(bool),
    Null,
    Not,
    Is,
    In,
    Between,
    Junction(Junction),
    Search(Place),
    Order(Order),
    Equal,
    Unequal,
    Plus,
    Minus,
    Open,
    Close,
    Comma,
    End,
}

const KEYWORDS: [(&str, Kind); 12] = [
    ("AND", Kind::Junction(Junction::And)),
    ("OR", Kind::Junction(Junction::Or)),
    ("NOT", Kind::Not),
    ("IS", Kind::Is),
    ("IN", Kind::In),
    ("BETWEEN", Kind::Between),
    ("NULL", Kind::Null),
    ("TRUE", Kind::Boolean(true)),
    ("FALSE", Kind::Boolean(false)),
    ("STARTSWITH", Kind::Search(Place::Start)),
    ("CONTAINS", Kind::Search(Place::Anywhere)),
    ("ENDSWITH", Kind::Search(Place::End)),
];

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// Where `text` starts, in bytes.
    pub at: usize,
}

impl Token<'_> {
    /// The value of a [`Kind::String`].
    pub fn unquoted(self) -> Box<str> {
        let inner = &self.text[1..self.text.len() - 1];
        if inner.contains('\'') { inner.replace("''", "'").into() } else { inner.into() }
    }
}

const LINE_ENDS: [char; 2] = ['\n', '\r'];

pub(super) struct Lexer<'a> {
    source: &'a str,
    rest: &'a str,
    /// To RocketMQ, `--` on the last line is two minus signs and not a comment.
    last_line_len: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str) -> Self {
        let last_line_len = source.rsplit(LINE_ENDS).next().map_or(0, str::len);
        Self { source, rest: source, last_line_len }
    }

    pub fn token(&mut self) -> Result<Token<'a>, SqlError> {
        let scanned = self.skip_blanks().and_then(|()| scan(self.rest));
        let at = self.source.len() - self.rest.len();
        let (kind, len) = scanned.map_err(|cause| SqlError::new(self.source, at, cause))?;
        let (text, rest) = self.rest.split_at(len);
        self.rest = rest;
        Ok(Token { kind, text, at })
    }

    fn skip_blanks(&mut self) -> Result<(), Cause> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or(Cause::Unclosed("comment"))?.1;
            } else if self.rest.starts_with("--") && self.rest.len() > self.last_line_len {
                self.rest = self.rest.trim_start_matches(|c| !LINE_ENDS.contains(&c));
            } else {
                return Ok(());
            }
        }
    }
}

/// The kind and length of the token that `text` starts with.
fn scan(text: &str) -> Result<(Kind, usize), Cause> {
    Ok(match text.as_bytes() {
        [] => (Kind::End, 0),
        [b'<', b'>', ..] => (Kind::Unequal, 2),
        [b'<', b'=', ..] => (Kind::Order(Order::AtMost), 2),
        [b'>', b'=', ..] => (Kind::Order(Order::AtLeast), 2),
        [b'<', ..] => (Kind::Order(Order::Less), 1),
        [b'>', ..] => (Kind::Order(Order::Greater), 1),
        [b'=', ..] => (Kind::Equal, 1),
        [b'+', ..] => (Kind::Plus, 1),
        [b'-', ..] => (Kind::Minus, 1),
        [b'(', ..] => (Kind::Open, 1),
        [b')', ..] => (Kind::Close, 1),
        [b',', ..] => (Kind::Comma, 1),
        [b'\'', ..] => (Kind::String, string_len(text).ok_or(Cause::Unclosed("string"))?),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text)?,
        [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', ..] => word(text),
        _ => return Err(Cause::Character(text.chars().next().unwrap_or_default())),
    })
}

fn string_len(text: &str) -> Option<usize> {
    // A doubled quote looks like one string that ends where the next starts.
    let mut len = 0;
    while let Some(inner) = text[len..].strip_prefix('\'') {
        len += inner.find('\'')? + 2;
    }
    Some(len)
}

fn word(text: &str) -> (Kind, usize) {
    let len = text.bytes().take_while(|&b| b.is_ascii_alphanumeric() || b"_$".contains(&b)).count();
    let keyword = KEYWORDS.iter().find(|(keyword, _)| keyword.eq_ignore_ascii_case(&text[..len]));
    (keyword.map_or(Kind::Name, |&(_, kind)| kind), len)
}

fn number(text: &str) -> Result<(Kind, usize), Cause> {
    let bytes = text.as_bytes();
    let end_of_digits = |from| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let whole = end_of_digits(0);
    let mantissa = if text[whole..].starts_with('.') { end_of_digits(whole + 1) } else { whole };
    let len = match bytes[mantissa..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => end_of_digits(mantissa + 2),
        [b'e' | b'E', b'0'..=b'9', ..] => end_of_digits(mantissa + 1),
        _ => mantissa,
    };
    if len > whole {
        let value = text[..len].parse().ok().filter(|value: &f64| value.is_finite());
        return Ok((Kind::Number(Number::Double(value.ok_or(Cause::NumberTooLarge)?)), len));
    }
    if len > 1 && text.starts_with('0') {
        return Err(Cause::LeadingZero);
    }
    let value = text[..len].parse().map_err(|_| Cause::NumberTooLarge)?;
    // The suffix is allowed but does not widen the number.
    let suffix = usize::from(text[len..].starts_with(['l', 'L']));
    Ok((Kind::Number(Number::integer(value)), len + suffix))
}
