//! Whether one Avro schema can read all that another has written.
//!
//! The library compares references by their names alone. So it is asked only about the types that
//! hold no others.

use std::collections::HashSet;

use apache_avro::{
    Schema,
    schema::{RecordField, SchemaKind},
    schema_compatibility::{Compatibility, SchemaCompatibility},
};

use super::{Misfit, avro::Avro};

pub fn can_read(reader: &Avro, writer: &Avro) -> Result<(), Misfit> {
    let (mut pairs, mut seen) = (vec![(String::new(), &reader.root, &writer.root)], HashSet::new());
    while let Some((path, read, written)) = pairs.pop() {
        let misfit = |cause: &str| Misfit { path: path.clone(), cause: cause.into() };
        let written = writer.resolve(written);
        if let Schema::Union(union) = written {
            pairs.extend(union.variants().iter().map(|it| (path.clone(), read, it)));
            continue;
        }
        let choices =
            if let Schema::Union(it) = read { it.variants() } else { std::slice::from_ref(read) };
        let read = choices.iter().map(|it| reader.resolve(it)).find(|it| matches(it, written));
        let unread =
            || misfit(&format!("it cannot take the earlier {:?}", SchemaKind::from(written)));
        match (read.ok_or_else(unread)?, written) {
            (Schema::Array(read), Schema::Array(written)) => {
                pairs.push((path, &read.items, &written.items))
            }
            (Schema::Map(read), Schema::Map(written)) => {
                pairs.push((path, &read.types, &written.types))
            }
            (Schema::Record(read), Schema::Record(written))
                if seen.insert((&read.name, &written.name)) =>
            {
                for RecordField { name, aliases, default, schema, .. } in &read.fields {
                    let path = format!("{path:.300}/{name}");
                    let same =
                        [name].into_iter().chain(aliases).find_map(|it| written.lookup.get(it));
                    match same.and_then(|&n| written.fields.get(n)) {
                        Some(same) => pairs.push((path, schema, &same.schema)),
                        None if default.is_some() => {}
                        None => {
                            return Err(Misfit { path, ..misfit("a new field needs a default") });
                        }
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whatever the two hold.
fn matches(read: &Schema, written: &Schema) -> bool {
    let holds_others =
        |it: &Schema| matches!(it, Schema::Record(_) | Schema::Array(_) | Schema::Map(_));
    match (read, written) {
        (Schema::Record(read), Schema::Record(written)) => {
            let aliases = read.aliases.iter().flatten().map(|it| it.name());
            aliases.chain([read.name.name()]).any(|it| it == written.name.name())
        }
        (Schema::Array(_), Schema::Array(_)) | (Schema::Map(_), Schema::Map(_)) => true,
        _ if holds_others(read) || holds_others(written) => false,
        _ => matches!(SchemaCompatibility::can_read(written, read), Ok(Compatibility::Full)),
    }
}
