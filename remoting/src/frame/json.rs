//! Reads the JSON header form.
//!
//! Every send of a stock client passes through here, and a general JSON parser would cost a
//! third of the broker's time. This one knows the header's shape and copies nothing: it notes
//! where values are, and undoes escapes in place, which only ever shortens a string.

use super::{FrameError, Language, Parsed, Span};
use crate::header::Value;

pub(super) fn parse(bytes: &mut [u8], parsed: &mut Parsed) -> Result<(), FrameError> {
    let mut cursor = Cursor { bytes, at: 0 };
    let mut has_code = false;
    cursor.object(|cursor, key| {
        match cursor.slice(&key) {
            b"code" => (parsed.head.code, has_code) = (cursor.integer()?, true),
            b"flag" => parsed.head.flag = cursor.integer()?,
            b"opaque" => parsed.head.opaque = cursor.integer()?,
            b"version" => parsed.head.version = cursor.integer()?,
            b"language" => {
                let name = cursor.scalar()?.unwrap_or_default();
                parsed.head.language = Language::named(cursor.slice(&name));
            }
            b"remark" => parsed.remark = cursor.scalar()?.unwrap_or_default(),
            b"extFields" => cursor.fields(parsed)?,
            _ => cursor.skip_value()?,
        }
        Ok(())
    })?;
    if has_code && cursor.peek().is_none() { Ok(()) } else { Err(cursor.error()) }
}

struct Cursor<'a> {
    bytes: &'a mut [u8],
    at: usize,
}

impl Cursor<'_> {
    #[cold]
    fn error(&self) -> FrameError {
        FrameError::Syntax(self.at)
    }

    #[inline]
    fn slice(&self, span: &Span) -> &[u8] {
        &self.bytes[span.start as usize..span.end as usize]
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.bytes.get(self.at) == Some(&byte) || self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<(), FrameError> {
        if self.eat(byte) { Ok(()) } else { Err(self.error()) }
    }

    /// Calls `member` with each key; it must consume the value.
    #[inline(always)]
    fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, Span) -> Result<(), FrameError>,
    ) -> Result<(), FrameError> {
        self.expect(b'{')?;
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            self.expect(b'"')?;
            let key = self.string()?;
            self.expect(b':')?;
            member(self, key)?;
            if !self.eat(b',') {
                return self.expect(b'}');
            }
        }
    }

    fn fields(&mut self, parsed: &mut Parsed) -> Result<(), FrameError> {
        if self.peek() == Some(b'n') {
            return self.scalar().map(drop);
        }
        self.object(|cursor, key| cursor.scalar()?.map_or(Ok(()), |value| parsed.push(key, value)))
    }

    /// The text of a string, number or boolean (C++ leaves numbers unquoted); `None` for null.
    #[inline(always)]
    fn scalar(&mut self) -> Result<Option<Span>, FrameError> {
        if self.eat(b'"') {
            return self.string().map(Some);
        }
        let start = self.at;
        let is_literal = |b: &&u8| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'+' | b'.');
        self.at += self.bytes[start..].iter().take_while(is_literal).count();
        match &self.bytes[start..self.at] {
            b"null" => Ok(None),
            b"true" | b"false" | [b'-' | b'0'..=b'9', ..] => Ok(Some(start as u32..self.at as u32)),
            _ => Err(self.error()),
        }
    }

    fn integer(&mut self) -> Result<i32, FrameError> {
        let text = self.scalar()?.unwrap_or_default();
        i32::parse(self.slice(&text)).ok_or_else(|| self.error())
    }

    /// Counts brackets instead of recursing, so that nesting cannot exhaust the stack.
    fn skip_value(&mut self) -> Result<(), FrameError> {
        let mut depth = 0_usize;
        loop {
            match self.peek() {
                Some(b'{' | b'[') => (depth, self.at) = (depth + 1, self.at + 1),
                Some(b'}' | b']') if depth > 0 => (depth, self.at) = (depth - 1, self.at + 1),
                Some(b',' | b':') if depth > 0 => self.at += 1,
                _ => _ = self.scalar()?,
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Reads a string whose opening quote is consumed.
    #[inline(always)]
    fn string(&mut self) -> Result<Span, FrameError> {
        let start = self.at;
        let end = if self.plain_run()? == b'"' { self.at - 1 } else { self.escaped_rest()? };
        Ok(start as u32..end as u32)
    }

    /// Steps past the next quote or backslash, and returns which it was.
    #[inline(always)]
    fn plain_run(&mut self) -> Result<u8, FrameError> {
        // Eight bytes a step. The strings are too short to repay a call to `memchr`.
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let first_zero = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
        while let Some(chunk) = self.bytes.get(self.at..).and_then(<[u8]>::first_chunk) {
            let word = u64::from_le_bytes(*chunk);
            let hits = first_zero(word ^ (ONES * u64::from(b'"')))
                | first_zero(word ^ (ONES * u64::from(b'\\')));
            if hits != 0 {
                let skipped = hits.trailing_zeros() / 8;
                self.at += skipped as usize + 1;
                return Ok((word >> (skipped * 8)) as u8);
            }
            self.at += 8;
        }
        loop {
            if let byte @ (b'"' | b'\\') = self.byte()? {
                return Ok(byte);
            }
        }
    }

    /// Continues a string just after a backslash, and returns where its shortened text ends.
    fn escaped_rest(&mut self) -> Result<usize, FrameError> {
        let mut end = self.at - 1;
        loop {
            let character = self.escape()?;
            end += character.encode_utf8(&mut self.bytes[end..self.at]).len();
            let start = self.at;
            let stop = self.plain_run()?;
            self.bytes.copy_within(start..self.at - 1, end);
            end += self.at - 1 - start;
            if stop == b'"' {
                return Ok(end);
            }
        }
    }

    #[inline]
    fn escape(&mut self) -> Result<char, FrameError> {
        Ok(match self.byte()? {
            byte @ (b'"' | b'\\' | b'/') => byte.into(),
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => {
                let unit = self.code_unit()?;
                char::from_u32(unit.into()).map_or_else(|| self.surrogate(unit), Ok)?
            }
            _ => return Err(self.error()),
        })
    }

    /// Half a pair becomes `?`, as it does when Java encodes such a string.
    fn surrogate(&mut self, high: u16) -> Result<char, FrameError> {
        let start = self.at;
        if self.bytes[start..].starts_with(b"\\u") {
            self.at += 2;
            if let Some(Ok(character)) = char::decode_utf16([high, self.code_unit()?]).next() {
                return Ok(character);
            }
        }
        self.at = start;
        Ok('?')
    }

    #[inline]
    fn code_unit(&mut self) -> Result<u16, FrameError> {
        (0..4).try_fold(0, |unit, _| {
            let digit = char::from(self.byte()?).to_digit(16).ok_or_else(|| self.error())?;
            Ok(unit << 4 | digit as u16)
        })
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, FrameError> {
        let byte = *self.bytes.get(self.at).ok_or_else(|| self.error())?;
        self.at += 1;
        Ok(byte)
    }
}
