//! Writes frames straight into a send buffer.

use super::{Form, Frame, Head, PREFIX_LEN};
use crate::header::{Header, HeaderError};

/// A frame to send, apart from its body.
#[derive(Debug, Clone, Copy)]
pub struct Outgoing<'a, H> {
    pub head: Head,
    pub remark: &'a str,
    pub header: &'a H,
}

impl<'a, 'h, H: Header<'h>> Outgoing<'a, H> {
    pub fn new(head: Head, header: &'a H) -> Self {
        Self { head, remark: "", header }
    }

    /// Appends the frame to `out`.
    #[inline]
    pub fn write(&self, body: &[u8], out: &mut Vec<u8>) {
        self.write_head(body.len(), out);
        out.extend_from_slice(body);
    }

    /// Appends all but the body, whose `body_len` bytes the caller must send next.
    #[inline]
    pub fn write_head(&self, body_len: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([0; PREFIX_LEN]);
        match self.head.form {
            Form::Json => self.json(out),
            Form::Binary => self.binary(out),
        }
        let header_len = out.len() - start - PREFIX_LEN;
        patch_len(out, start, 4 + header_len + body_len);
        patch_len(out, start + 4, (self.head.form as usize) << 24 | header_len);
    }

    #[inline]
    fn json(&self, out: &mut Vec<u8>) {
        let number = |out: &mut Vec<u8>, prefix: &[u8], number: i32| {
            out.extend_from_slice(prefix);
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        };
        number(out, br#"{"code":"#, self.head.code);
        out.extend_from_slice(br#","extFields":{"#);
        self.header.encode(&mut FieldWriter { out, form: Form::Json });
        out.pop_if(|last| *last == b',');
        number(out, br#"},"flag":"#, self.head.flag);
        out.extend_from_slice(br#","language":""#);
        out.extend_from_slice(self.head.language.name().as_bytes());
        number(out, br#"","opaque":"#, self.head.opaque);
        if !self.remark.is_empty() {
            out.extend_from_slice(br#","remark":""#);
            escape(self.remark.as_bytes(), out);
            out.push(b'"');
        }
        number(out, br#","version":"#, self.head.version);
        out.push(b'}');
    }

    fn binary(&self, out: &mut Vec<u8>) {
        out.extend((self.head.code as u16).to_be_bytes());
        out.push(self.head.language.0);
        out.extend((self.head.version as u16).to_be_bytes());
        out.extend(self.head.opaque.to_be_bytes());
        out.extend(self.head.flag.to_be_bytes());
        sized(out, |out| out.extend_from_slice(self.remark.as_bytes()));
        sized(out, |out| self.header.encode(&mut FieldWriter { out, form: Form::Binary }));
    }
}

impl Frame<'_> {
    /// Appends this frame to `out`, under another head.
    pub fn write_as(&self, head: Head, out: &mut Vec<u8>) {
        self.write_with(head, &[], out);
    }

    /// The same with more fields.
    pub(crate) fn write_with(&self, head: Head, added: &[(&str, String)], out: &mut Vec<u8>) {
        let mut header = AnyFields(self.fields().collect());
        header.0.extend(added.iter().map(|(key, value)| (key.as_bytes(), value.as_bytes())));
        let remark = String::from_utf8_lossy(self.remark());
        Outgoing { head, remark: &remark, header: &header }.write(self.body, out);
    }
}

struct AnyFields<'a>(Vec<(&'a [u8], &'a [u8])>);

impl<'a> Header<'a> for AnyFields<'a> {
    fn decode(fields: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<Self, HeaderError> {
        Ok(Self(fields.collect()))
    }

    fn encode(&self, FieldWriter { out, form }: &mut FieldWriter<'_>) {
        for &(key, value) in &self.0 {
            match form {
                Form::Json => {
                    for (text, end) in [(key, br#"":"#), (value, br#"","#)] {
                        out.push(b'"');
                        escape(text, out);
                        out.extend_from_slice(end);
                    }
                }
                Form::Binary => {
                    out.extend((key.len() as u16).to_be_bytes());
                    out.extend_from_slice(key);
                    sized(out, |out| out.extend_from_slice(value));
                }
            }
        }
    }
}

/// Writes `extFields` in either form. Values are always strings, which Go and C++ require.
pub struct FieldWriter<'a> {
    out: &'a mut Vec<u8>,
    form: Form,
}

impl FieldWriter<'_> {
    #[inline]
    pub fn text(&mut self, key: &'static str, value: &[u8]) {
        match self.form {
            Form::Json => self.plain(key, |out| escape(value, out)),
            Form::Binary => self.plain(key, |out| out.extend_from_slice(value)),
        }
    }

    /// A value that `write` appends as it is, so it must need no escaping.
    #[inline(always)]
    pub fn plain(&mut self, key: &'static str, write: impl FnOnce(&mut Vec<u8>)) {
        match self.form {
            Form::Json => {
                self.out.push(b'"');
                self.out.extend_from_slice(key.as_bytes());
                self.out.extend_from_slice(br#"":""#);
                write(self.out);
                self.out.extend_from_slice(br#"","#);
            }
            Form::Binary => {
                self.out.extend((key.len() as u16).to_be_bytes());
                self.out.extend_from_slice(key.as_bytes());
                sized(self.out, write);
            }
        }
    }
}

#[inline]
fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|&b| b < b' ' || b == b'"' || b == b'\\') {
        let hex = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble & 15)];
        out.extend_from_slice(&text[..at]);
        match text[at] {
            byte @ ..b' ' => out.extend([b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte)]),
            byte => out.extend([b'\\', byte]),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

#[inline]
fn sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; 4]);
    write(out);
    let len = out.len() - start - 4;
    patch_len(out, start, len);
}

#[inline]
fn patch_len(out: &mut [u8], at: usize, len: usize) {
    out[at..at + 4].copy_from_slice(&(len as u32).to_be_bytes());
}
