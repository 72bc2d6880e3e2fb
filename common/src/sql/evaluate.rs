//! Evaluates a tree for one message. A condition is true, false or null (`None`).
//!
//! Operands are evaluated from the left and only as far as RocketMQ does, because a [`Mismatch`]
//! in one that is reached rejects the message.

use std::cmp::Ordering;

use super::number::{Number, parse_double, parse_long};
use super::property::Property;
use super::tree::{Junction, Node, Order, Place};

/// A string did not convert to the type that it was compared with.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Mismatch;

type Truth = Result<Option<bool>, Mismatch>;

#[derive(Clone, Copy)]
enum Value<'a> {
    Boolean(bool),
    Number(Number),
    Text(Text<'a>),
}

#[derive(Clone, Copy)]
enum Text<'a> {
    Literal(&'a str),
    Property(&'a Property<'a>),
}

/// A message's values, by slot.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a>(pub &'a [Option<Property<'a>>]);

impl<'a> Scope<'a> {
    pub fn truth(self, node: &'a Node) -> Truth {
        Ok(self.value(node)?.map(|value| matches!(value, Value::Boolean(true))))
    }

    fn value(self, node: &'a Node) -> Result<Option<Value<'a>>, Mismatch> {
        let truth = match node {
            Node::Null => None,
            Node::Boolean(value) => Some(*value),
            Node::Number(value) => return Ok(Some(Value::Number(*value))),
            Node::String(value) => return Ok(Some(Value::Text(Text::Literal(value)))),
            Node::Property(slot) => {
                return Ok(self.0[*slot].as_ref().map(Text::Property).map(Value::Text));
            }
            Node::Negate(operand) => match self.value(operand)? {
                Some(Value::Number(value)) => return Ok(Some(Value::Number(value.negated()))),
                _ => None,
            },
            Node::Not(operand) => self.truth(operand)?.map(|truth| !truth),
            Node::Junction(junction, terms) => {
                join(*junction, terms.iter().map(|term| self.truth(term)))?
            }
            Node::Equal(operands) => equal(self.value(&operands[0])?, self.value(&operands[1])?)?,
            Node::Order(order, operands) => {
                self.order(self.value(&operands[0])?, *order, &operands[1])?
            }
            Node::Between { operands, negated } => self.between(operands, *negated)?,
            Node::In { slot, sorted, negated } => self.0[*slot].as_ref().map(|value| {
                sorted.binary_search_by_key(&value.text(), |string| string).is_ok() != *negated
            }),
            Node::Search { operand, place, needle, negated } => {
                Some(self.search(operand, *place, needle)? == Some(!negated))
            }
        };
        Ok(truth.map(Value::Boolean))
    }

    fn order(self, left: Option<Value<'a>>, order: Order, right: &'a Node) -> Truth {
        let Some(left) = left else { return Ok(None) };
        let Some(right) = self.value(right)? else { return Ok(None) };
        Ok(Some(order.holds(compare(left, right)?)))
    }

    fn between(self, [value, low, high]: &'a [Node; 3], negated: bool) -> Truth {
        let value = self.value(value)?;
        let bounds = [(Order::AtLeast, low), (Order::AtMost, high)].into_iter();
        let within = join(Junction::And, bounds.map(|(order, to)| self.order(value, order, to)))?;
        Ok(within.map(|within| within != negated))
    }

    /// Null if there is nothing to search or to look for. The operator and its negation are then
    /// both false.
    fn search(self, operand: &'a Node, place: Place, needle: &str) -> Truth {
        if needle.is_empty() {
            return Ok(None);
        }
        let Some(Value::Text(text)) = self.value(operand)? else { return Ok(None) };
        Ok(Some(match (place, text) {
            (Place::Start, _) => text.as_str().starts_with(needle),
            (Place::End, _) => text.as_str().ends_with(needle),
            (Place::Anywhere, Text::Literal(text)) => text.contains(needle),
            (Place::Anywhere, Text::Property(property)) => property.contains(needle),
        }))
    }
}

fn join(junction: Junction, terms: impl Iterator<Item = Truth>) -> Truth {
    let decisive = junction == Junction::Or;
    let mut otherwise = Some(!decisive);
    for term in terms {
        match term? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => otherwise = None,
        }
    }
    Ok(otherwise)
}

/// The order of the operands matters, as in RocketMQ's `ComparisonExpression`.
fn equal(left: Option<Value<'_>>, right: Option<Value<'_>>) -> Truth {
    let (left, right) = match (left, right) {
        (Some(left), Some(right)) => (left, right),
        (None, Some(_)) => return Ok(None),
        (left, None) => return Ok(Some(left.is_none())),
    };
    Ok(Some(match (left, right) {
        (Value::Text(left), Value::Text(right)) => left.as_str() == right.as_str(),
        (Value::Text(left), Value::Boolean(right)) => {
            left.as_str().eq_ignore_ascii_case("true") == right
        }
        (Value::Boolean(left), Value::Boolean(right)) => left == right,
        (Value::Boolean(_), Value::Number(_)) | (Value::Number(_), Value::Boolean(_)) => false,
        _ => compare(left, right)?.is_eq(),
    }))
}

/// Compares as numbers.
fn compare(left: Value<'_>, right: Value<'_>) -> Result<Ordering, Mismatch> {
    let (left, right) = match (left, right) {
        (Value::Number(left), Value::Number(right)) => (left, right),
        (Value::Number(left), Value::Text(right)) => (left, right.like(left)?),
        (Value::Text(left), Value::Number(right)) => (left.like(right)?, right),
        (Value::Text(left), Value::Text(right)) => (left.double()?, right.double()?),
        (Value::Boolean(_), _) | (_, Value::Boolean(_)) => return Err(Mismatch),
    };
    Ok(left.compare(right))
}

impl<'a> Text<'a> {
    fn as_str(self) -> &'a str {
        match self {
            Self::Literal(text) => text,
            Self::Property(property) => property.text(),
        }
    }

    /// Converts to the type of `other`.
    fn like(self, other: Number) -> Result<Number, Mismatch> {
        match other {
            Number::Int(_) => self.long()?.try_into().map(Number::Int).map_err(|_| Mismatch),
            Number::Long(_) => self.long().map(Number::Long),
            Number::Double(_) => self.double(),
        }
    }

    fn long(self) -> Result<i64, Mismatch> {
        let long = match self {
            Self::Literal(text) => parse_long(text),
            Self::Property(property) => property.long(),
        };
        long.ok_or(Mismatch)
    }

    fn double(self) -> Result<Number, Mismatch> {
        let double = match self {
            Self::Literal(text) => parse_double(text),
            Self::Property(property) => property.double(),
        };
        double.map(Number::Double).ok_or(Mismatch)
    }
}
