//! JSON Schema, from draft 4 to 2020-12.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use super::{Misfit, SchemaError, SchemaKind};

const LOCATION: &str = "urn:schema";
/// The keywords that apply another schema to the same value.
const DETOURS: [&str; 10] = [
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "dependentSchemas",
    "dependencies",
];
/// The library recurses for each level of a body, and within that for each detour at most once.
const MAX_DETOURS: usize = 4000;
const MAX_RECURSION: usize = 64 << 10;
const STACK_PER_RECURSION: usize = if cfg!(debug_assertions) { 32 << 10 } else { 8 << 10 };

pub struct Json {
    schemas: Schemas,
    root: SchemaIndex,
    detours: usize,
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|it| it.values()))
}

fn detours(schema: &Value) -> usize {
    usize::from(DETOURS.iter().any(|key| schema.get(key).is_some()))
        + children(schema).map(detours).sum::<usize>()
}

fn levels(body: &Value) -> usize {
    1 + children(body).map(levels).max().unwrap_or_default()
}

/// Of the ways in which a body fails, the one that got furthest into it.
fn deepest<'a, 's, 'v>(error: &'a ValidationError<'s, 'v>) -> &'a ValidationError<'s, 'v> {
    let leaves = error.causes.iter().rev().map(deepest);
    leaves.max_by_key(|it| it.instance_location.tokens.len()).unwrap_or(error)
}

impl Json {
    pub fn new(definition: Value) -> Result<Self, SchemaError> {
        let (mut schemas, mut compiler, detours) =
            (Schemas::new(), Compiler::new(), detours(&definition));
        if detours > MAX_DETOURS {
            let cause = format!("it has over {MAX_DETOURS} references and combinations");
            return Err(SchemaError::Invalid(SchemaKind::Json, cause));
        }
        // The usual loader would let a `$ref` read the broker's files.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let invalid =
            |error| SchemaError::Invalid(SchemaKind::Json, format!("{error:#}").replace('\n', " "));
        compiler.add_resource(LOCATION, definition).map_err(invalid)?;
        let root = compiler.compile(LOCATION, &mut schemas).map_err(invalid)?;
        Ok(Self { schemas, root, detours })
    }

    pub fn check(&self, body: &[u8]) -> Result<(), Misfit> {
        let value = serde_json::from_slice(body);
        let value = value.map_err(|error| Misfit::new(format_args!("it is not JSON: {error}")))?;
        let recursion = levels(&value) * (self.detours + 1);
        if recursion > MAX_RECURSION {
            return Err(Misfit::new("it is nested too deeply for so large a schema"));
        }
        let stack = (recursion + 2) * STACK_PER_RECURSION;
        stacker::maybe_grow(stack, stack, || {
            self.schemas.validate(&value, self.root).map_err(|error| {
                let ValidationError { instance_location, kind, .. } = deepest(&error);
                Misfit { path: instance_location.to_string(), cause: kind.to_string() }
            })
        })
    }
}
