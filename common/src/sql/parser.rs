//! Builds the tree by recursive descent, and refuses operands of the wrong type.
//!
//! From the loosest to the tightest: `OR`, `AND`, equality, the other comparisons, prefixes.
//! So `NOT` binds tighter than in standard SQL, as it does in RocketMQ.

use std::collections::HashMap;

use super::MAX_DEPTH;
use super::error::{Cause, SqlError};
use super::lexer::{Kind, Lexer, Token};
use super::property::Names;
use super::tree::{Junction, Node, Order, Place};

/// How many characters of an unexpected token an error quotes.
const QUOTED_LEN: usize = 32;

type Result<T> = std::result::Result<T, SqlError>;

pub(super) fn parse(source: &str) -> Result<(Node, Names)> {
    let mut lexer = Lexer::new(source);
    let next = lexer.token()?;
    let mut parser = Parser { source, lexer, next, slots: HashMap::new(), depth: 0 };
    let root = parser.junction(Junction::Or)?;
    // The lexer leaves a comment on the last line to us: here it cannot be two minus signs.
    if parser.next.kind != Kind::End && !source[parser.next.at..].starts_with("--") {
        return Err(parser.unexpected("an operator or the end"));
    }
    Ok((parser.condition(root)?, Names::new(parser.slots)))
}

struct Parser<'a> {
    source: &'a str,
    lexer: Lexer<'a>,
    next: Token<'a>,
    slots: HashMap<&'a str, usize>,
    /// The parentheses and prefixes that are open.
    depth: usize,
}

struct Operand {
    node: Node,
    /// Where it starts, in bytes.
    at: usize,
    /// The operators on its longest path. `a = b = c` gains height without any recursion here.
    height: usize,
}

impl<'a> Parser<'a> {
    fn junction(&mut self, junction: Junction) -> Result<Operand> {
        let term = |parser: &mut Self| match junction {
            Junction::Or => parser.junction(Junction::And),
            Junction::And => parser.equality(),
        };
        let first = term(self)?;
        if self.next.kind != Kind::Junction(junction) {
            return Ok(first);
        }
        let (at, operator, mut height) = (first.at, self.next.at, first.height);
        let mut terms = vec![self.condition(first)?];
        while self.accept(Kind::Junction(junction))? {
            let next = term(self)?;
            height = height.max(next.height);
            terms.push(self.condition(next)?);
        }
        self.raised(Operand { node: Node::Junction(junction, terms), at, height }, operator)
    }

    fn equality(&mut self) -> Result<Operand> {
        let mut left = self.comparison()?;
        while matches!(self.next.kind, Kind::Equal | Kind::Unequal | Kind::Is) {
            let operator = self.advance()?;
            let applied = match operator.kind {
                Kind::Is => self.is_null(left),
                kind => self.equal(left, kind == Kind::Unequal),
            };
            left = self.raised(applied?, operator.at)?;
        }
        Ok(left)
    }

    fn is_null(&mut self, left: Operand) -> Result<Operand> {
        let negated = self.accept(Kind::Not)?;
        self.expect(Kind::Null, "NULL")?;
        Ok(Operand { node: equal_node(left.node, Node::Null, negated), ..left })
    }

    fn equal(&mut self, left: Operand, negated: bool) -> Result<Operand> {
        let right = self.comparison()?;
        match (&left.node, &right.node) {
            (Node::Null, _) => Err(self.error(left.at, Cause::NullCompared)),
            (_, Node::Null) => Err(self.error(right.at, Cause::NullCompared)),
            (Node::Boolean(_), Node::Number(_) | Node::String(_)) => {
                Err(self.error(right.at, Cause::BooleanCompared))
            }
            _ => {
                let height = left.height.max(right.height);
                Ok(Operand { node: equal_node(left.node, right.node, negated), height, ..left })
            }
        }
    }

    fn comparison(&mut self) -> Result<Operand> {
        let mut left = self.prefixed()?;
        loop {
            let operator = self.next.at;
            let negated = self.accept(Kind::Not)?;
            let applied = match self.next.kind {
                Kind::Order(order) if !negated => self.order(left, order),
                Kind::Between => self.between(left, negated),
                Kind::In => self.list(left, negated),
                Kind::Search(place) => self.search(left, place, negated),
                _ if negated => {
                    Err(self.unexpected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH"))
                }
                _ => return Ok(left),
            };
            left = self.raised(applied?, operator)?;
        }
    }

    fn order(&mut self, left: Operand, order: Order) -> Result<Operand> {
        self.advance()?;
        let right = self.prefixed()?;
        let (at, height) = (left.at, left.height.max(right.height));
        let operands = Box::new([self.ordered(left)?, self.ordered(right)?]);
        Ok(Operand { node: Node::Order(order, operands), at, height })
    }

    fn between(&mut self, left: Operand, negated: bool) -> Result<Operand> {
        self.advance()?;
        let low = self.prefixed()?;
        self.expect(Kind::Junction(Junction::And), "AND")?;
        let high = self.prefixed()?;
        if let (Node::Number(from), Node::Number(to)) = (&low.node, &high.node)
            && from.compare(*to).is_gt()
            && !negated
        {
            return Err(self.error(low.at, Cause::EmptyRange));
        }
        let (at, height) = (left.at, left.height.max(low.height).max(high.height));
        let operands = Box::new([self.ordered(left)?, self.ordered(low)?, self.ordered(high)?]);
        Ok(Operand { node: Node::Between { operands, negated }, at, height })
    }

    fn list(&mut self, left: Operand, negated: bool) -> Result<Operand> {
        let Node::Property(slot) = left.node else {
            return Err(self.error(left.at, Cause::InWithoutProperty));
        };
        self.advance()?;
        self.expect(Kind::Open, "an opening parenthesis")?;
        let mut strings = vec![self.string()?];
        while self.accept(Kind::Comma)? {
            strings.push(self.string()?);
        }
        self.expect(Kind::Close, "a comma or a closing parenthesis")?;
        strings.sort_unstable();
        Ok(Operand { node: Node::In { slot, sorted: strings.into(), negated }, ..left })
    }

    fn search(&mut self, left: Operand, place: Place, negated: bool) -> Result<Operand> {
        self.advance()?;
        let (operand, needle) = (Box::new(left.node), self.string()?);
        Ok(Operand { node: Node::Search { operand, place, needle, negated }, ..left })
    }

    fn prefixed(&mut self) -> Result<Operand> {
        let Token { kind, at, .. } = self.next;
        if !matches!(kind, Kind::Open | Kind::Plus | Kind::Minus | Kind::Not) {
            return self.leaf();
        }
        if self.depth == MAX_DEPTH {
            return Err(self.error(at, Cause::TooDeep));
        }
        self.advance()?;
        self.depth += 1;
        let inner = if kind == Kind::Open { self.junction(Junction::Or) } else { self.prefixed() }?;
        self.depth -= 1;
        let height = inner.height;
        let node = match kind {
            Kind::Minus => Node::Negate(Box::new(inner.node)),
            Kind::Not => Node::Not(Box::new(self.condition(inner)?)),
            Kind::Plus => return Ok(Operand { at, ..inner }),
            _ => {
                self.expect(Kind::Close, "an operator or a closing parenthesis")?;
                return Ok(Operand { at, ..inner });
            }
        };
        self.raised(Operand { node, at, height }, at)
    }

    fn leaf(&mut self) -> Result<Operand> {
        let node = match self.next.kind {
            Kind::Null => Node::Null,
            Kind::Boolean(value) => Node::Boolean(value),
            Kind::Number(value) => Node::Number(value),
            Kind::String => Node::String(self.next.unquoted()),
            Kind::Name => {
                let unused = self.slots.len();
                Node::Property(*self.slots.entry(self.next.text).or_insert(unused))
            }
            _ => return Err(self.unexpected("a property or a value")),
        };
        Ok(Operand { node, at: self.advance()?.at, height: 0 })
    }

    fn string(&mut self) -> Result<Box<str>> {
        self.expect(Kind::String, "a string in single quotes").map(Token::unquoted)
    }

    /// Counts the operator at byte `operator`, which has just been applied.
    fn raised(&self, operand: Operand, operator: usize) -> Result<Operand> {
        if operand.height == MAX_DEPTH {
            return Err(self.error(operator, Cause::TooDeep));
        }
        Ok(Operand { height: operand.height + 1, ..operand })
    }

    fn condition(&self, Operand { node, at, .. }: Operand) -> Result<Node> {
        if node.is_condition() || matches!(node, Node::Property(_)) {
            return Ok(node);
        }
        Err(self.error(at, Cause::NotCondition))
    }

    fn ordered(&self, Operand { node, at, .. }: Operand) -> Result<Node> {
        if node.is_condition() || matches!(node, Node::String(_)) {
            return Err(self.error(at, Cause::NotOrdered));
        }
        Ok(node)
    }

    fn advance(&mut self) -> Result<Token<'a>> {
        Ok(std::mem::replace(&mut self.next, self.lexer.token()?))
    }

    fn accept(&mut self, kind: Kind) -> Result<bool> {
        if self.next.kind == kind { self.advance().map(|_| true) } else { Ok(false) }
    }

    fn expect(&mut self, kind: Kind, expected: &'static str) -> Result<Token<'a>> {
        if self.next.kind == kind { self.advance() } else { Err(self.unexpected(expected)) }
    }

    fn unexpected(&self, expected: &'static str) -> SqlError {
        let found = self.next.text.chars().take(QUOTED_LEN).collect();
        let cause = match self.next.kind {
            Kind::End => Cause::EndsEarly(expected),
            _ => Cause::Unexpected { expected, found },
        };
        self.error(self.next.at, cause)
    }

    fn error(&self, at: usize, cause: Cause) -> SqlError {
        SqlError::new(self.source, at, cause)
    }
}

fn equal_node(left: Node, right: Node, negated: bool) -> Node {
    let equal = Node::Equal(Box::new([left, right]));
    if negated { Node::Not(Box::new(equal)) } else { equal }
}
