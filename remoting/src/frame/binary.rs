//! Reads the `ROCKETMQ` header form:
//! `code:2 language:1 version:2 opaque:4 flag:4 4+remark 4+(2+key 4+value)*`.

use super::{Form, FrameError, Head, Language, Parsed, Span};

pub(super) fn parse(bytes: &[u8], parsed: &mut Parsed) -> Result<(), FrameError> {
    let mut cursor = Cursor { bytes, at: 0 };
    parsed.head = Head {
        form: Form::Binary,
        code: cursor.number::<2>()? as i32,
        language: Language(cursor.number::<1>()? as u8),
        version: cursor.number::<2>()? as i32,
        opaque: cursor.number::<4>()? as i32,
        flag: cursor.number::<4>()? as i32,
    };
    parsed.remark = cursor.sized::<4>()?;
    let fields = cursor.sized::<4>()?;
    cursor = Cursor { bytes: &bytes[..fields.end as usize], at: fields.start as usize };
    while cursor.at < cursor.bytes.len() {
        parsed.push(cursor.sized::<2>()?, cursor.sized::<4>()?)?;
    }
    Ok(())
}

struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Cursor<'_> {
    fn take(&mut self, len: usize) -> Result<&[u8], FrameError> {
        let taken = self.bytes[self.at..].get(..len).ok_or(FrameError::Syntax(self.at))?;
        self.at += len;
        Ok(taken)
    }

    fn number<const N: usize>(&mut self) -> Result<u32, FrameError> {
        Ok(self.take(N)?.iter().fold(0, |number, &b| number << 8 | u32::from(b)))
    }

    fn sized<const N: usize>(&mut self) -> Result<Span, FrameError> {
        let len = self.number::<N>()?;
        self.take(len as usize)?;
        Ok(self.at as u32 - len..self.at as u32)
    }
}
