//! Which messages a subscription wants.

use std::sync::Arc;

use apogee_common::{
    properties::tag_hash,
    sql::{Expression, SqlError},
};

const MAX_EXPRESSION_LEN: usize = 64 << 10;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    #[error("filters of type {0:?} are not supported; use TAG or SQL92")]
    Unsupported(String),
    #[error("the SQL filter is refused {0}")]
    Sql(#[from] SqlError),
    #[error("SQL filters are off: enablePropertyFilter is false")]
    SqlOff,
    #[error("the expression has {0} bytes; the limit is {MAX_EXPRESSION_LEN}")]
    TooLong(usize),
    #[error("the expression names no tag; use * for all")]
    NoTags,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Filter {
    All,
    /// Sorted hashes. Two tags may share one, which is why clients check the tag again.
    Tags(Arc<[i32]>),
    /// Clients do not check this again.
    Sql(Expression),
}

impl Filter {
    pub const SQL: &str = "SQL92";

    /// Reads SQL, `*`, or tags joined by `||`. An empty `kind` means `TAG`.
    pub fn parse(kind: &str, expression: &str) -> Result<Self, FilterError> {
        if kind == Self::SQL {
            return Ok(Self::Sql(Expression::parse(expression)?));
        }
        if !matches!(kind, "" | "TAG") {
            return Err(FilterError::Unsupported(kind.chars().take(32).collect()));
        }
        if expression.len() > MAX_EXPRESSION_LEN {
            return Err(FilterError::TooLong(expression.len()));
        }
        if matches!(expression.trim_ascii(), "" | "*") {
            return Ok(Self::All);
        }
        let tags = expression.split("||").map(str::trim_ascii).filter(|tag| !tag.is_empty());
        let mut hashes: Vec<_> = tags.map(|tag| tag_hash(tag.as_bytes())).collect();
        hashes.sort_unstable();
        hashes.dedup();
        if hashes.is_empty() { Err(FilterError::NoTags) } else { Ok(Self::Tags(hashes.into())) }
    }

    /// Whether a message with this tag may be wanted.
    #[inline]
    pub fn admits(&self, tag_hash: i32) -> bool {
        match self {
            Self::All | Self::Sql(_) => true,
            Self::Tags(hashes) => hashes.binary_search(&tag_hash).is_ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spacing_and_order_do_not_matter() {
        let filter = Filter::parse("TAG", " b ||a|| ").unwrap();
        assert_eq!(Filter::parse("", "a||b"), Ok(filter.clone()));
        assert!(
            filter.admits(tag_hash(b"a")) && !filter.admits(tag_hash(b"c")) && !filter.admits(0)
        );
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        assert_eq!(Filter::parse("REGEX", "a.*"), Err(FilterError::Unsupported("REGEX".into())));
        assert_eq!(Filter::parse("TAG", "||"), Err(FilterError::NoTags));
    }
}
