//! The body of a batch send: per message `size:4 0:4 0:4 flag:4 4+body 2+properties`.

use super::{Reader, RecordError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Item<'a> {
    pub flag: i32,
    pub body: &'a [u8],
    pub properties: &'a [u8],
}

/// The messages in a batch body. Ends after the first error.
pub fn items(mut body: &[u8]) -> impl Iterator<Item = Result<Item<'_>, RecordError>> {
    std::iter::from_fn(move || {
        let mut fields = Reader(body);
        let item = (!body.is_empty()).then(|| item(&mut fields))?;
        body = if item.is_ok() { fields.0 } else { &[] };
        Some(item)
    })
}

fn item<'a>(fields: &mut Reader<'a>) -> Result<Item<'a>, RecordError> {
    // RocketMQ steps by the inner lengths and ignores the size, so clients need not get it right.
    fields.bytes(12)?;
    Ok(Item { flag: fields.i32()?, body: fields.sized::<4>()?, properties: fields.sized::<2>()? })
}
