//! Messages on their way out, and as brokers return them.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use apogee_common::{
    TopicName, properties,
    record::{Record, RecordError, Records, sys_flag},
};
use flate2::read::ZlibDecoder;

use crate::Error;

/// Several times the largest message that clients send unless they are told otherwise.
const MAX_INFLATED_LEN: usize = 64 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub topic: TopicName,
    /// The id that consumers will see. Without one, the send makes one up.
    pub id: Option<String>,
    pub tag: Option<String>,
    /// Separated by spaces.
    pub keys: Option<String>,
    /// Further properties, by name: the application's, and those that ask for a delay.
    pub properties: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    pub fn new(topic: TopicName, body: Vec<u8>) -> Self {
        Self { topic, id: None, tag: None, keys: None, properties: Vec::new(), body }
    }

    pub(crate) fn encode_properties(&self, unique_key: &str) -> Result<Vec<u8>, Error> {
        let usual = [
            (properties::UNIQUE_KEY, unique_key),
            (properties::WAIT, "true"),
            (properties::TAGS, self.tag.as_deref().unwrap_or_default()),
            (properties::KEYS, self.keys.as_deref().unwrap_or_default()),
        ];
        let further = self.properties.iter().map(|(key, value)| (key.as_bytes(), value.as_str()));
        let mut out = Vec::new();
        for (key, value) in usual.into_iter().chain(further).filter(|(_, value)| !value.is_empty())
        {
            if key.iter().chain(value.as_bytes()).any(|byte| matches!(byte, 1 | 2)) {
                return Err(Error::Separator);
            }
            properties::push(&mut out, key, value.as_bytes());
        }
        Ok(out)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body is compressed with LZ4 or zstd; only zlib can be read")]
    Codec,
    #[error("the body inflates to more than {MAX_INFLATED_LEN} bytes")]
    TooLong,
    #[error("the body cannot be inflated: {0}")]
    Damaged(#[from] io::Error),
}

/// One record whose layout and body checksum are sound.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored(Vec<u8>);

impl Stored {
    pub(crate) fn all(body: &[u8]) -> Result<Vec<Self>, RecordError> {
        let own = |record: Record<'_>| record.verify_body().map(|()| Self(record.bytes.into()));
        Records(body).map(|record| record.and_then(own)).collect()
    }

    pub fn record(&self) -> Record<'_> {
        Record::parse(&self.0).expect("these bytes have been parsed before")
    }

    pub fn property(&self, key: &[u8]) -> Option<Cow<'_, str>> {
        self.record().properties.get(key).map(String::from_utf8_lossy)
    }

    /// The id that applications see: the producer's, or else the offset id.
    pub fn id(&self) -> String {
        self.property(properties::UNIQUE_KEY)
            .map_or_else(|| self.record().id().to_string(), Cow::into_owned)
    }

    /// The body as the application sent it.
    pub fn body(&self) -> Result<Cow<'_, [u8]>, BodyError> {
        let record = self.record();
        if record.sys_flag & sys_flag::COMPRESSED == 0 {
            return Ok(record.body.into());
        }
        if !matches!((record.sys_flag & sys_flag::CODEC) >> 8, 0 | 3) {
            return Err(BodyError::Codec);
        }
        let mut body = Vec::new();
        ZlibDecoder::new(record.body).take(MAX_INFLATED_LEN as u64 + 1).read_to_end(&mut body)?;
        if body.len() > MAX_INFLATED_LEN { Err(BodyError::TooLong) } else { Ok(body.into()) }
    }
}
