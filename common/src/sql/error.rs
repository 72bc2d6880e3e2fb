//! Why an expression is refused, and where.

use super::{MAX_DEPTH, MAX_LEN};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("at position {position}: {cause}")]
pub struct SqlError {
    position: usize,
    cause: Cause,
}

impl SqlError {
    /// `at` is in bytes.
    pub(super) fn new(source: &str, at: usize, cause: Cause) -> Self {
        let before = &source[..source.floor_char_boundary(at)];
        Self { position: before.chars().count() + 1, cause }
    }

    /// The character at which the fault is, counted from 1.
    pub fn position(&self) -> usize {
        self.position
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum Cause {
    #[error("the expression has {0} bytes; the limit is {MAX_LEN}")]
    TooLong(usize),
    #[error("the expression is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("unexpected character {0:?}")]
    Character(char),
    #[error("the {0} is not closed")]
    Unclosed(&'static str),
    #[error("the number is too large")]
    NumberTooLarge,
    #[error("an integer cannot have leading zeros")]
    LeadingZero,
    #[error("expected {expected}, found {found:?}")]
    Unexpected { expected: &'static str, found: Box<str> },
    #[error("expected {0}, but the expression ends")]
    EndsEarly(&'static str),
    #[error("expected a condition, found a value")]
    NotCondition,
    #[error("only numbers and properties can be compared by size")]
    NotOrdered,
    #[error("NULL cannot be compared; use IS NULL or IS NOT NULL")]
    NullCompared,
    #[error("TRUE and FALSE cannot be compared with a number or a string")]
    BooleanCompared,
    #[error("IN needs a property on its left")]
    InWithoutProperty,
    #[error("the lower bound of BETWEEN is above the upper")]
    EmptyRange,
}
