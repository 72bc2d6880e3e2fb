//! A server's config as Java properties text: the body of 25 and 318, and the reply to 26 and 319.

use apogee_common::config::ChangeError;
use java_properties::PropertiesIter;

use super::status;
use crate::{json::BodyError, server::Refusal};

crate::header! {
    /// Goes with the reply to 26.
    pub struct ConfigVersion {
        /// A [`DataVersion`](super::DataVersion) as JSON.
        version: String = "version",
    }
}

/// The keys and values in a body, in order.
pub fn parse(body: &[u8]) -> Result<Vec<(String, String)>, BodyError> {
    let mut entries = Vec::new();
    PropertiesIter::new_with_encoding(body, encoding_rs::UTF_8)
        .read_into(|key, value| entries.push((key, value)))
        .map_err(|error| BodyError::Malformed(error.to_string()))?;
    Ok(entries)
}

/// The body that sets one key.
pub fn entry(key: &str, value: &str) -> Result<Vec<u8>, BodyError> {
    let mut body = Vec::new();
    java_properties::write(&mut body, &[(key.into(), value.into())].into())
        .map_err(|error| BodyError::Malformed(error.to_string()))?;
    Ok(body)
}

impl From<ChangeError> for Refusal {
    fn from(error: ChangeError) -> Self {
        let code = match error {
            ChangeError::Fixed { .. } => status::NO_PERMISSION,
            ChangeError::Empty | ChangeError::Invalid(_) => status::INVALID_PARAMETER,
            ChangeError::Unsaved { .. } => status::SYSTEM_ERROR,
        };
        Self::new(code, error)
    }
}
