//! A message with a tag and a unique key, which is sent again and again under new keys.
//!
//! Its properties are in the order that the Java client writes them.

use std::io::Write;

use apogee_common::{GroupName, Timestamp, properties};

const PREPARED: i32 = 4;

/// When a timer is due.
#[derive(Debug, Clone, Copy)]
pub enum Due {
    AfterMillis(u64),
    At(Timestamp),
}

pub struct Message {
    key: u128,
    /// The bytes of properties ahead of the unique key.
    lead: usize,
    pub sys_flag: i32,
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

impl Message {
    pub const KEY_LEN: usize = 32;

    pub fn new(body_len: u32) -> Self {
        Self::of_group(body_len, None)
    }

    /// The first half of a transaction.
    pub fn half(body_len: u32, producer_group: &GroupName) -> Self {
        let mut message = Self::of_group(body_len, Some(producer_group));
        message.set_lead(b"TRAN_MSG", b"true");
        Self { sys_flag: PREPARED, ..message }
    }

    fn of_group(body_len: u32, producer_group: Option<&GroupName>) -> Self {
        let mut list = Vec::new();
        properties::push(&mut list, properties::UNIQUE_KEY, &[b'0'; Self::KEY_LEN]);
        properties::push(&mut list, properties::WAIT, b"true");
        if let Some(group) = producer_group {
            properties::push(&mut list, b"PGROUP", group.as_bytes());
        }
        properties::push(&mut list, properties::TAGS, b"bench");
        let body = (0..body_len).map(|_| fastrand::alphanumeric() as u8).collect();
        Self { key: fastrand::u128(..), lead: 0, sys_flag: 0, properties: list, body }
    }

    /// Makes it a timer, or moves its time.
    pub fn schedule(&mut self, due: Due) {
        let (name, millis) = match due {
            Due::AfterMillis(millis) => ("TIMER_DELAY_MS", millis),
            Due::At(Timestamp(millis)) => ("TIMER_DELIVER_MS", millis),
        };
        self.set_lead(name.as_bytes(), millis.to_string().as_bytes());
    }

    fn set_lead(&mut self, name: &[u8], value: &[u8]) {
        self.properties.drain(..self.lead);
        let rest = self.properties.len();
        properties::push(&mut self.properties, name, value);
        self.lead = self.properties.len() - rest;
        self.properties.rotate_right(self.lead);
    }

    pub fn renew_key(&mut self) {
        self.key = self.key.wrapping_add(1);
        let at = self.key_at();
        // Cannot fail: the digits fill their place exactly.
        let _ = write!(&mut self.properties[at..], "{:032X}", self.key);
    }

    pub fn key(&self) -> &[u8] {
        &self.properties[self.key_at()..][..Self::KEY_LEN]
    }

    fn key_at(&self) -> usize {
        self.lead + properties::UNIQUE_KEY.len() + 1
    }
}
