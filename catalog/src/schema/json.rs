//! JSON Schema, from draft 4 to 2020-12.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::{Misfit, SchemaError, SchemaKind};

const LOCATION: &str = "urn:schema";

pub struct Json(Schemas, SchemaIndex);

impl Json {
    pub fn new(definition: Value) -> Result<Self, SchemaError> {
        let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
        // The usual loader would let a `$ref` read the broker's files.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let invalid =
            |error| SchemaError::Invalid(SchemaKind::Json, format!("{error:#}").replace('\n', " "));
        compiler.add_resource(LOCATION, definition).map_err(invalid)?;
        let root = compiler.compile(LOCATION, &mut schemas).map_err(invalid)?;
        Ok(Self(schemas, root))
    }

    pub fn check(&self, body: &[u8]) -> Result<(), Misfit> {
        let value = serde_json::from_slice(body);
        let value = value.map_err(|error| Misfit::new(format_args!("it is not JSON: {error}")))?;
        self.0.validate(&value, self.1).map_err(|error| {
            let mut first = &error;
            while let Some(cause) = first.causes.first() {
                first = cause;
            }
            Misfit { path: first.instance_location.to_string(), cause: first.kind.to_string() }
        })
    }
}
