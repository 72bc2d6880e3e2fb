//! A parsed expression.

use std::cmp::Ordering;

use super::number::Number;

pub(super) enum Node {
    Null,
    Boolean(bool),
    Number(Number),
    String(Box<str>),
    /// A slot of [`Names`](super::property::Names).
    Property(usize),
    Negate(Box<Node>),
    Not(Box<Node>),
    /// A whole chain is one node, so that its length adds no depth.
    Junction(Junction, Vec<Node>),
    /// Also `IS NULL`, since null equals null.
    Equal(Box<[Node; 2]>),
    Order(Order, Box<[Node; 2]>),
    /// The value, then the lower and the upper bound.
    Between {
        operands: Box<[Node; 3]>,
        negated: bool,
    },
    /// `sorted` is searched, not hashed: that costs the same however long the value is.
    In {
        slot: usize,
        sorted: Box<[Box<str>]>,
        negated: bool,
    },
    Search {
        operand: Box<Node>,
        place: Place,
        needle: Box<str>,
        negated: bool,
    },
}

impl Node {
    /// Whether it can only be true, false or null.
    pub fn is_condition(&self) -> bool {
        !matches!(self, Self::Number(_) | Self::String(_) | Self::Property(_) | Self::Negate(_))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Junction {
    And,
    Or,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Order {
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Less => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
        }
    }
}

/// Where in a string another is looked for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Start,
    Anywhere,
    End,
}
