//! What several servers answered, and the forms in which that is serialised.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
};

use apogee_remoting::protocol::MessageQueue;
use futures_util::future::join_all;
use serde::{Serialize, Serializer};

use super::Error;

/// One server that fails does not hide the others.
#[must_use]
#[derive(Debug, Default)]
pub struct Partial<T> {
    pub value: T,
    pub failures: Failures,
}

impl<T> Partial<T> {
    pub fn whole(value: T) -> Self {
        Self { value, failures: Failures::default() }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Partial<U> {
        Partial { value: change(self.value), failures: self.failures }
    }

    /// Fails if there are failures and nothing else, so that those do not read as "there is none".
    pub fn unless_none(self, is_none: impl FnOnce(&T) -> bool) -> Result<Self, Error> {
        match is_none(&self.value) && !self.failures.is_empty() {
            true => Err(Error::Several(self.failures.0)),
            false => Ok(self),
        }
    }
}

#[must_use]
#[derive(Debug, Default)]
pub struct Failures(pub(super) Vec<Error>);

impl Failures {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the value, and keeps the failures that came with it.
    pub fn take<T>(&mut self, partial: Partial<T>) -> T {
        self.0.extend(partial.failures.0);
        partial.value
    }

    /// Returns the value, or keeps the error.
    pub fn note<T>(&mut self, outcome: Result<T, impl Into<Error>>) -> Option<T> {
        outcome.map_err(|error| self.0.push(error.into())).ok()
    }

    pub fn has_denial(&self) -> bool {
        self.0.iter().any(Error::is_denial)
    }

    /// Each cause once.
    pub fn causes(&self) -> BTreeSet<String> {
        self.0.iter().map(Error::to_string).collect()
    }

    pub fn check(self) -> Result<(), Error> {
        if self.0.is_empty() { Ok(()) } else { Err(Error::Several(self.0)) }
    }

    /// For a search that came up empty: `absence` is the cause only if every server answered.
    pub(super) fn or(self, absence: Error) -> Error {
        self.check().err().unwrap_or(absence)
    }
}

/// Runs the calls side by side. The answers keep the calls' order.
pub(super) async fn gather<T>(
    calls: impl IntoIterator<Item: Future<Output = Result<T, Error>>>,
) -> Partial<Vec<T>> {
    let mut failures = Failures::default();
    let value = join_all(calls).await.into_iter().filter_map(|it| failures.note(it)).collect();
    Partial { value, failures }
}

/// Each with the address of the server that gave it.
pub type Answers<T> = Partial<Named<T>>;

/// A map that keeps its order.
#[derive(Debug, Clone)]
pub struct Named<T>(pub Vec<(String, T)>);

impl<T> Deref for Named<T> {
    type Target = [(String, T)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Serialize> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.iter().map(|(name, value)| (name, value)))
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Changed {
    /// The addresses of the servers that took the change.
    pub servers: Vec<String>,
}

impl From<Named<()>> for Changed {
    fn from(done: Named<()>) -> Self {
        Self { servers: done.0.into_iter().map(|(address, ())| address).collect() }
    }
}

/// For `#[serde(serialize_with)]`: JSON has no objects as keys, so each queue goes with its value.
pub(super) fn by_queue<S: Serializer>(
    map: &BTreeMap<MessageQueue, impl Serialize>,
    out: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Entry<'a, T> {
        #[serde(flatten)]
        queue: &'a MessageQueue,
        #[serde(flatten)]
        value: &'a T,
    }
    out.collect_seq(map.iter().map(|(queue, value)| Entry { queue, value }))
}
