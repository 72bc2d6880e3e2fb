//! Messages on their way out, and as brokers return them.

use std::borrow::Cow;

use apogee_common::{
    TopicName, properties,
    record::{InflateError, Record, RecordError, Records, inflate},
};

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
    pub fn body(&self) -> Result<Cow<'_, [u8]>, InflateError> {
        let record = self.record();
        inflate(record.body, record.sys_flag, MAX_INFLATED_LEN)
    }
}
