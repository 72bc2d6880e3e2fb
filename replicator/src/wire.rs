//! The bodies of a link's requests and replies.
//!
//! Each is one LZ4 block after its length, and holds [`VERSION`], a value in `postcard`'s encoding,
//! and in a batch the records as the sender stores them. That encoding is positional, so a change to
//! a type here needs a new version.

use std::ops::RangeInclusive;

use apogee_common::{GroupName, GroupSettings, QueueId, Timestamp, TopicSettings};
use apogee_remoting::frame::MAX_FRAME_LEN;
use apogee_store::{Inlet, Serial, Stream, TimerKey};
use lz4_flex::block;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("the body is malformed")]
    Malformed,
    #[error("the other cluster speaks version {0} of the link protocol, and this one {VERSION}")]
    Version(u8),
}

/// 7072, answered with [`Opened`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Open {
    /// For a topic that the broker lacks.
    pub create: Option<TopicSettings>,
    /// Whose inlets are wanted.
    pub source: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    /// How many of its queues take copies, if it has the topic.
    pub queues: Option<u32>,
    pub inlets: Vec<Inlet>,
}

/// 7073 is a list of these. Each is refused, with all that follow, unless its stream is at `after`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    pub stream: Stream,
    pub queue: QueueId,
    pub after: Option<Serial>,
    /// How far the stream has come with it, also past what is not sent. All its records are of this epoch.
    pub last: Serial,
    pub records: u32,
    /// One for each record of a journal.
    pub timings: Vec<Timing>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// An earlier timer that it ends, by the sender's key.
    pub recalls: Option<TimerKey>,
    /// Without it the record is not to be delivered.
    pub due: Option<Timestamp>,
}

/// 7075 is a list of these, for the brokers to which a queue may have been pinned before.
#[derive(Debug, Serialize, Deserialize)]
pub struct Recall {
    pub stream: Stream,
    pub key: TimerKey,
    pub unique_key: Vec<u8>,
}

/// 7074 is a list of these, answered with one [`Heard`] each, or none if the broker lacks the topic.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub group: GroupName,
    pub settings: GroupSettings,
    pub claims: Vec<Claim>,
}

/// Messages that a group has consumed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Claim {
    /// Where the stream begins.
    pub cluster: String,
    pub stream: Stream,
    pub serials: RangeInclusive<Serial>,
    /// Of a timer, which is claimed by itself.
    pub due: Option<Timestamp>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Heard {
    /// Whether the group had no progress there, and so needs all from the start.
    pub is_new: bool,
    pub verdicts: Vec<Verdict>,
    /// Why it takes nothing of this group. That must not hold up the others.
    pub refusal: Option<String>,
}

/// Of several brokers' verdicts, the highest counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verdict {
    /// No such messages are expected here.
    Foreign,
    /// Some are yet to come, or to fire.
    Early,
    Taken,
}

pub fn encode(value: &impl Serialize, records: &[u8]) -> Vec<u8> {
    // Only a map or list of unknown length could fail, and these types have none.
    let mut plain = postcard::to_extend(value, vec![VERSION]).expect("bodies can be encoded");
    plain.extend_from_slice(records);
    block::compress_prepend_size(&plain)
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, WireError> {
    decode_with_records(body, &mut Vec::new()).map(|(value, _)| value)
}

/// The records are left in `plain`.
pub fn decode_with_records<'a, T: DeserializeOwned>(
    body: &[u8],
    plain: &'a mut Vec<u8>,
) -> Result<(T, &'a [u8]), WireError> {
    let sized = block::uncompressed_size(body).ok().filter(|(len, _)| *len <= MAX_FRAME_LEN);
    *plain = sized.and_then(|(len, it)| block::decompress(it, len).ok()).unwrap_or_default();
    match plain.split_first().ok_or(WireError::Malformed)? {
        (&VERSION, rest) => postcard::take_from_bytes(rest).map_err(|_| WireError::Malformed),
        (&other, _) => Err(WireError::Version(other)),
    }
}

#[cfg(test)]
mod tests {
    use apogee_common::{LogOffset, QueueOffset};
    use apogee_store::Lane;

    use super::*;

    #[test]
    fn a_batch_has_these_bytes() {
        let serial = |offset| Serial { epoch: 5, offset: QueueOffset(offset) };
        let recalls = Some(TimerKey { due: Timestamp(10), offset: LogOffset(11) });
        let part = Part {
            stream: Stream { source: 2, queue: QueueId(3), lane: Lane::Timers },
            queue: QueueId(4),
            after: Some(serial(6)),
            last: serial(7),
            records: 1,
            timings: vec![Timing { recalls, due: Some(Timestamp(12)) }],
        };
        let (body, mut plain) = (encode(&vec![part], b"record"), Vec::new());
        let (_, records) = decode_with_records::<Vec<Part>>(&body, &mut plain).unwrap();
        assert_eq!(records, b"record");
        assert_eq!(
            plain,
            b"\x01\x01\x02\x03\x01\x04\x01\x05\x06\x05\x07\x01\x01\x01\x0A\x0B\x01\x0Crecord"
        );
    }

    #[test]
    fn other_versions_and_boasts_of_size_are_refused() {
        let later = block::compress_prepend_size(&[2, 0]);
        assert!(matches!(decode::<Vec<Part>>(&later), Err(WireError::Version(2))));
        for body in [&b""[..], b"\xFF\xFF\xFF\xFF\x00", &encode(&u64::MAX, &[])] {
            assert!(matches!(decode::<Vec<Part>>(body), Err(WireError::Malformed)));
        }
    }
}
