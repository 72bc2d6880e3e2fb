//! A signature is the HMAC-SHA1 of a request's values, in the order of their keys, and its body.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use crate::yaml::{Fault, Mapping};

/// A key of a request's header, and its value.
pub type Field<'a> = (&'a [u8], &'a [u8]);

pub const ACCESS_KEY: &str = "AccessKey";
pub const SIGNATURE: &str = "Signature";
/// Ours alone. A program that acts for others adds it, to give up the trust that its host may have.
pub const NO_WHITE_LIST: &str = "IgnoreWhiteList";
pub const TOKEN: &str = "SecurityToken";
/// Go does not sign the first, nor Java up to 4.9.3 the second. Neither grants anything.
const SOMETIMES_UNSIGNED: [&str; 2] = [TOKEN, "_UNIQUE_KEY_QUERY"];
const MIN_LEN: usize = 7;
const MAX_TIME_LEN: usize = 40;

pub struct Credentials {
    pub(crate) access_key: String,
    /// Keyed with the secret.
    mac: Hmac<Sha1>,
}

impl PartialEq for Credentials {
    /// The secret is not kept, but two that sign alike are the same.
    fn eq(&self, other: &Self) -> bool {
        self.sign(&[], &[]) == other.sign(&[], &[])
    }
}

impl Credentials {
    pub fn new(access_key: &str, secret: &str) -> Self {
        let mac = Hmac::new_from_slice(secret.as_bytes()).expect("an HMAC takes any key");
        Self { access_key: access_key.into(), mac }
    }

    pub(crate) fn take(mapping: &mut Mapping) -> Result<Self, Fault> {
        let line = mapping.line();
        let [access_key, secret] = ["accessKey", "secretKey"].map(|key| match mapping.text(key) {
            None => Err((line, format!("{key} is missing"))),
            Some(text) if text.value.contains(char::REPLACEMENT_CHARACTER) => {
                Err(text.fault("it is not UTF-8"))
            }
            Some(text) if text.value.chars().count() < MIN_LEN => {
                Err(text.fault(format_args!("{key} needs at least {MIN_LEN} characters")))
            }
            Some(text) => Ok(text.value),
        });
        Ok(Self::new(&access_key?, &secret?))
    }

    /// The fields to add to a request that has these.
    pub fn sign(&self, fields: &[Field<'_>], body: &[u8]) -> Vec<(&'static str, String)> {
        let all = [fields, &[(ACCESS_KEY.as_bytes(), self.access_key.as_bytes())]].concat();
        let signature = BASE64_STANDARD.encode(self.digest(all, body).finalize().into_bytes());
        vec![(ACCESS_KEY, self.access_key.clone()), (SIGNATURE, signature)]
    }

    pub(crate) fn has_signed(&self, fields: &[Field<'_>], body: &[u8]) -> bool {
        let Some(Ok(signature)) = find(fields, SIGNATURE).map(|it| BASE64_STANDARD.decode(it))
        else {
            return false;
        };
        let fits_without = |unsigned: &str| {
            let is_signed =
                |(key, _): &&Field<'_>| ![SIGNATURE, unsigned].map(str::as_bytes).contains(key);
            let signed = fields.iter().filter(is_signed).copied().collect();
            self.digest(signed, body).verify_slice(&signature).is_ok()
        };
        fits_without(SIGNATURE)
            || SOMETIMES_UNSIGNED.iter().any(|key| find(fields, key).is_some() && fits_without(key))
    }

    /// As a gRPC SDK signs. Any other text is refused, or the values and signature of an overheard
    /// remoting request would pass.
    pub(crate) fn has_signed_time(&self, time: &str, signature: &str) -> bool {
        let is_time = time.len() <= MAX_TIME_LEN
            && time.bytes().all(|it| it.is_ascii_digit() || b"TZ:.+-".contains(&it));
        let mut given = [0; 20];
        is_time
            && hex::decode_to_slice(signature, &mut given).is_ok()
            && self.mac.clone().chain_update(time).verify_slice(&given).is_ok()
    }

    fn digest(&self, mut fields: Vec<Field<'_>>, body: &[u8]) -> Hmac<Sha1> {
        fields.sort_by_key(|&(key, _)| key);
        // In a signed binary header, Java writes the fields of sends and pulls twice.
        fields.dedup();
        let mut mac = self.mac.clone();
        fields.iter().for_each(|(_, value)| mac.update(value));
        mac.chain_update(body)
    }
}

pub fn find<'a>(fields: &[Field<'a>], key: &str) -> Option<&'a [u8]> {
    fields.iter().rfind(|(own, _)| *own == key.as_bytes()).map(|&(_, value)| value)
}
