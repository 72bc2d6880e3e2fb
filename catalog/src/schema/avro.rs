//! Avro, with each body one datum in the binary encoding.
//!
//! The library's decoder builds the whole value and does not say where it failed, so bodies are
//! walked here.

use std::collections::HashMap;

use apache_avro::{
    Schema,
    schema::{DecimalSchema, InnerDecimalSchema, Name, ResolvedSchema, UuidSchema},
};
use serde_json::Value;

use super::{Misfit, SchemaError, SchemaKind};

const MAX_DEPTH: u32 = 128;
/// A null takes no bytes, so a short body could otherwise claim any number of them.
const VALUES_PER_BYTE: usize = 16;
const FREE_VALUES: usize = 4096;

pub struct Avro {
    pub(super) root: Schema,
    /// The types that it refers to by name.
    named: HashMap<Name, Schema>,
}

impl Avro {
    pub fn new(definition: Value) -> Result<Self, SchemaError> {
        let invalid =
            |it: apache_avro::Error| SchemaError::Invalid(SchemaKind::Avro, it.to_string());
        let root = Schema::parse(definition).map_err(invalid)?;
        let resolved = ResolvedSchema::new(&root).map_err(invalid)?;
        let named = resolved.get_names().iter().map(|(name, &it)| (name.clone(), it.clone()));
        Ok(Self { named: named.collect(), root })
    }

    pub(super) fn resolve<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        let Schema::Ref { name } = schema else { return schema };
        self.named.get(name).unwrap_or(schema)
    }

    pub fn check(&self, body: &[u8]) -> Result<(), Misfit> {
        let values = FREE_VALUES + VALUES_PER_BYTE * body.len();
        let mut walk = Walk { named: &self.named, rest: body, values };
        walk.value(&self.root, 0)?;
        match walk.rest.len() {
            0 => Ok(()),
            len => Err(Misfit::new(format_args!("{len} bytes follow the value"))),
        }
    }
}

struct Walk<'a> {
    named: &'a HashMap<Name, Schema>,
    rest: &'a [u8],
    /// How many more may come.
    values: usize,
}

fn within(part: impl std::fmt::Display) -> impl FnOnce(Misfit) -> Misfit {
    move |misfit| Misfit { path: format!("/{part}{}", misfit.path), ..misfit }
}

fn expect(holds: bool, what: &str) -> Result<(), Misfit> {
    if holds { Ok(()) } else { Err(Misfit::new(format_args!("expected {what}"))) }
}

impl<'a> Walk<'a> {
    fn value(&mut self, schema: &Schema, depth: u32) -> Result<(), Misfit> {
        expect(depth < MAX_DEPTH && self.values > 0, "less nesting, or fewer empty values")?;
        self.values -= 1;
        match schema {
            Schema::Null => Ok(()),
            Schema::Boolean => expect(matches!(self.take(1)?, [0 | 1]), "a boolean"),
            Schema::Int | Schema::Date | Schema::TimeMillis => {
                expect(i32::try_from(self.long()?).is_ok(), "an int")
            }
            Schema::Long
            | Schema::TimeMicros
            | Schema::TimestampMillis
            | Schema::TimestampMicros
            | Schema::TimestampNanos
            | Schema::LocalTimestampMillis
            | Schema::LocalTimestampMicros
            | Schema::LocalTimestampNanos => self.long().map(drop),
            Schema::Float => self.take(4).map(drop),
            Schema::Double => self.take(8).map(drop),
            Schema::Fixed(fixed)
            | Schema::Duration(fixed)
            | Schema::Uuid(UuidSchema::Fixed(fixed))
            | Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), .. }) => {
                self.take(fixed.size).map(drop)
            }
            Schema::String | Schema::Uuid(UuidSchema::String) => self.text().map(drop),
            Schema::Bytes | Schema::BigDecimal | Schema::Decimal(_) | Schema::Uuid(_) => {
                self.bytes().map(drop)
            }
            Schema::Enum(it) => self.choice(&it.symbols, "a symbol of the enum").map(drop),
            Schema::Union(it) => {
                let branch = self.choice(it.variants(), "a branch of the union")?;
                self.value(branch, depth + 1)
            }
            Schema::Record(it) => it.fields.iter().try_for_each(|field| {
                self.value(&field.schema, depth + 1).map_err(within(&field.name))
            }),
            Schema::Array(it) => {
                self.blocks(|walk, n| walk.value(&it.items, depth + 1).map_err(within(n)))
            }
            Schema::Map(it) => self.blocks(|walk, _| {
                let key = walk.text()?;
                walk.value(&it.types, depth + 1).map_err(within(format_args!("{key:.64}")))
            }),
            Schema::Ref { name } => match self.named.get(name) {
                Some(named) => self.value(named, depth),
                None => expect(false, "a type that the schema defines"),
            },
        }
    }

    fn blocks(
        &mut self,
        mut item: impl FnMut(&mut Self, u64) -> Result<(), Misfit>,
    ) -> Result<(), Misfit> {
        let mut done = 0;
        loop {
            let count = self.long()?;
            match count {
                0 => return Ok(()),
                // The block's size in bytes, for readers that skip it.
                ..0 => drop(self.long()?),
                _ => {}
            }
            (0..count.unsigned_abs()).try_for_each(|n| item(self, done + n))?;
            done += count.unsigned_abs();
        }
    }

    fn choice<'s, T>(&mut self, among: &'s [T], what: &str) -> Result<&'s T, Misfit> {
        let chosen = usize::try_from(self.long()?).ok().and_then(|n| among.get(n));
        chosen.ok_or_else(|| Misfit::new(format_args!("expected {what}")))
    }

    fn long(&mut self) -> Result<i64, Misfit> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            zigzag |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err(Misfit::new("expected a number of up to 64 bits"))
    }

    fn text(&mut self) -> Result<&'a str, Misfit> {
        str::from_utf8(self.bytes()?).map_err(|_| Misfit::new("expected UTF-8"))
    }

    fn bytes(&mut self) -> Result<&'a [u8], Misfit> {
        let len = self.long()?.try_into().map_err(|_| Misfit::new("the length is negative"))?;
        self.take(len)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], Misfit> {
        self.rest.split_off(..len).ok_or_else(|| Misfit::new("the body ends too early"))
    }
}
