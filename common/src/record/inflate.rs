//! Undoing the compression that producers apply to large bodies.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use flate2::read::ZlibDecoder;
use lz4_flex::frame::FrameDecoder;
use ruzstd::decoding::StreamingDecoder;

use super::sys_flag;

#[derive(Debug, thiserror::Error)]
pub enum InflateError {
    #[error("the body is compressed with the unknown codec {0}")]
    Codec(i32),
    #[error("the body inflates to more than {0} bytes")]
    TooLong(usize),
    #[error("the body cannot be inflated: {0}")]
    Damaged(#[from] io::Error),
}

/// The body as the application sent it.
pub fn inflate(body: &[u8], flags: i32, limit: usize) -> Result<Cow<'_, [u8]>, InflateError> {
    if flags & sys_flag::COMPRESSED == 0 {
        return Ok(body.into());
    }
    let decoder: Box<dyn Read> = match (flags & sys_flag::CODEC) >> 8 {
        0 | 3 => Box::new(ZlibDecoder::new(body)),
        1 => Box::new(FrameDecoder::new(body)),
        2 => Box::new(StreamingDecoder::new(body).map_err(io::Error::other)?),
        other => return Err(InflateError::Codec(other)),
    };
    let mut inflated = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut inflated)?;
    if inflated.len() > limit { Err(InflateError::TooLong(limit)) } else { Ok(inflated.into()) }
}
