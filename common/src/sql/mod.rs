//! SQL92 filters on a message's properties, with RocketMQ's grammar, coercions and null rules.
//!
//! `lexer` and `parser` turn the text into a `tree`. `evaluate` walks it, over the values that
//! `property` gathers in one pass and `number` converts as Java does.

mod error;
mod evaluate;
mod lexer;
mod number;
mod parser;
mod property;
#[cfg(test)]
mod tests;
mod tree;

use std::fmt;
use std::sync::Arc;

use crate::properties::Properties;
use error::Cause;
pub use error::SqlError;
use evaluate::{Mismatch, Scope};
use property::Names;
use tree::Node;

/// The longest expression, in bytes.
pub const MAX_LEN: usize = 64 << 10;
/// How deep parentheses, and operators applied to each other's results, may nest.
/// It bounds all recursion, so that even an unoptimised build stays within a stack of 2 MiB.
pub const MAX_DEPTH: usize = 100;

/// A parsed filter. Clones share it, and two are equal if their texts are.
#[derive(Clone)]
pub struct Expression(Arc<Parsed>);

struct Parsed {
    source: Box<str>,
    root: Node,
    names: Names,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, SqlError> {
        if source.len() > MAX_LEN {
            return Err(SqlError::new(source, MAX_LEN, Cause::TooLong(source.len())));
        }
        let (root, names) = parser::parse(source)?;
        Ok(Self(Arc::new(Parsed { source: source.into(), root, names })))
    }

    /// Whether the filter is true of a message: not false, not null, and not stopped by a value
    /// that cannot be converted.
    pub fn matches(&self, properties: Properties<'_>) -> bool {
        self.evaluate(properties) == Ok(Some(true))
    }

    fn evaluate(&self, properties: Properties<'_>) -> Result<Option<bool>, Mismatch> {
        self.0.names.with_values(properties, |values| Scope(values).truth(&self.0.root))
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.0.source == other.0.source
    }
}

impl Eq for Expression {}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.0.source).finish()
    }
}
