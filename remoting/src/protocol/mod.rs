//! What the frames mean: codes, and one type per request and reply.

pub mod status;
