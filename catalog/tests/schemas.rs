//! Which bodies fit a schema, and which versions may follow another.

#![allow(clippy::unwrap_used, reason = "a failed step fails its test")]

use apache_avro::{types::Value, writer::datum::GenericDatumWriter};
use apogee_catalog::{Schema, SchemaError, SchemaKind, Validator};

fn schema(text: &str) -> Schema {
    Schema::new(text.as_bytes(), None).unwrap()
}

fn record(fields: &str) -> Schema {
    schema(&format!(r#"{{"type":"record","name":"Order","namespace":"shop","fields":[{fields}]}}"#))
}

fn verdict(versions: &[Schema], body: &[u8]) -> String {
    Validator::new(versions)
        .unwrap()
        .check(body)
        .map_or_else(|it| it.to_string(), |()| "fits".into())
}

#[test]
fn a_json_body_must_fit_the_newest_version() {
    let strict = r#"{"required":["id"],"properties":{"lines":{"items":{"properties":{"count":{"minimum":1}}}}}}"#;
    let versions = [schema("{}"), schema(strict)];
    for (body, expected) in [
        (r#"{"id":1,"lines":[{"count":2}]}"#, "fits"),
        (r#"{"id":1,"lines":[{},{"count":0}]}"#, "at /lines/1/count: must be >=1"),
        ("{}", "at /: missing properties 'id'"),
        ("{", "at /: it is not JSON"),
        (&"[".repeat(100_000), "at /: it is not JSON"),
    ] {
        let verdict = verdict(&versions, body.as_bytes());
        assert!(verdict.starts_with(expected), "{verdict}");
    }
}

#[test]
fn a_json_schema_is_checked_and_reads_no_file() {
    let own = format!(
        r#"{{"$ref":"file://{}/../conf/monitoring/dashboard.json"}}"#,
        env!("CARGO_MANIFEST_DIR")
    );
    for text in [r#"{"type":"text"}"#, r#"{"pattern":"("}"#, &own] {
        let checked = Schema::check(&[schema(text)], 0);
        assert!(matches!(checked, Err(SchemaError::Invalid(SchemaKind::Json, _))), "{text}");
    }
    assert_ne!(verdict(&[schema(r##"{"$ref":"#"}"##)], b"1"), "fits");
}

#[test]
fn what_the_avro_library_writes_fits_and_no_part_of_it_does() {
    let versions = [record(
        r#"{"name":"id","type":{"type":"long","logicalType":"timestamp-millis"}},
           {"name":"state","type":{"type":"enum","name":"State","symbols":["NEW","PAID"]}},
           {"name":"tags","type":{"type":"map","values":{"type":"array","items":"double"}}},
           {"name":"next","type":["null","Order"]}"#,
    )];
    let order = |next| {
        let tags = Value::Map([("size".into(), Value::Array(vec![1.0.into(), 2.0.into()]))].into());
        let (id, state) = (Value::TimestampMillis(i64::MIN), Value::Enum(1, "PAID".into()));
        let fields = [("id", id), ("state", state), ("tags", tags), ("next", next)];
        Value::Record(fields.map(|(name, value)| (name.into(), value)).into())
    };
    let value = order(Value::Union(1, order(Value::Union(0, Value::Null.into())).into()));
    let parsed = apache_avro::Schema::parse_str(&versions[0].definition).unwrap();
    let writer = GenericDatumWriter::builder(&parsed).build().unwrap();
    let mut body = writer.write_value_to_vec(value).unwrap();
    assert_eq!(verdict(&versions, &body), "fits");
    assert!((0..body.len()).all(|len| verdict(&versions, &body[..len]) != "fits"));
    assert_eq!(
        verdict(&versions, &body[..body.len() - 4]),
        "at /next/tags/size/1: the body ends too early"
    );
    assert_eq!(verdict(&versions, &[&body[..], b"xy"].concat()), "at /: 2 bytes follow the value");
    body[10] = 4;
    assert_eq!(verdict(&versions, &body), "at /state: expected a symbol of the enum");
}

#[test]
fn a_short_avro_body_cannot_claim_endless_work() {
    let nulls = record(r#"{"name":"all","type":{"type":"array","items":"null"}}"#);
    assert!(
        verdict(&[nulls], b"\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F\x00")
            .contains("fewer empty values")
    );
    let chain = record(r#"{"name":"next","type":["null","Order"]}"#);
    assert!(verdict(&[chain], &[2; 100_000]).starts_with("at /next/next"));
}

#[test]
fn an_avro_version_must_read_all_earlier_ones_and_their_bodies_still_fit() {
    const ID: &str = r#"{"name":"id","type":"int"}"#;
    let note = |rest| record(&format!(r#"{ID},{{"name":"note",{rest}}}"#));
    let versions = [record(ID), note(r#""type":"string","default":"""#)];
    assert_eq!(Schema::check(&versions, 0), Ok(()));
    assert_eq!([&b"\x02"[..], b"\x02\x02a"].map(|body| verdict(&versions, body)), ["fits"; 2]);
    for (next, cause) in [
        (
            note(r#""type":"string""#),
            "version 1 wrote: Field 'note' in reader schema must have a default",
        ),
        (note(r#""type":"int","default":0"#), "version 2 wrote: Field 'note'"),
        (record(r#"{"name":"id","type":"string"}"#), "Field 'id'"),
        (schema("{}"), "the topic's schema is avro"),
        (record(r#"{"name":"id","type":"Unknown"}"#), "not valid as avro"),
    ] {
        let error = Schema::check(&[&versions[..], &[next]].concat(), 2).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let narrowed = [note(r#""type":["null","string"]"#), note(r#""type":"string""#)];
    assert!(matches!(Schema::check(&narrowed, 1), Err(SchemaError::Incompatible { .. })));
}
