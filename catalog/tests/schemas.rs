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
        (note(r#""type":"string""#), "version 1 wrote, at /note: a new field needs a default"),
        (
            note(r#""type":"int","default":0"#),
            "version 2 wrote, at /note: it cannot take the earlier String",
        ),
        (record(r#"{"name":"id","type":"string"}"#), "at /id"),
        (schema("{}"), "the topic's schema is avro"),
        (record(r#"{"name":"id","type":"Unknown"}"#), "not valid as avro"),
    ] {
        let error = Schema::check(&[&versions[..], &[next]].concat(), 2).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let narrowed = [note(r#""type":["null","string"]"#), note(r#""type":"string""#)];
    assert!(matches!(Schema::check(&narrowed, 1), Err(SchemaError::Incompatible { .. })));
}

#[test]
fn avro_types_are_compared_by_what_their_names_stand_for() {
    let named = |kind| {
        format!(r#"{{"type":"record","name":"A","fields":[{{"name":"x","type":"{kind}"}}]}}"#)
    };
    let field = |name, kind: &str| format!(r#"{{"name":"{name}","type":{kind}}}"#);
    let optional =
        |kind| format!(r#"{{"name":"n","type":["null",{}],"default":null}}"#, named(kind));
    let first = record(&[field("a", &named("int")), field("c", r#""A""#)].join(","));
    let check = |fields: [String; 2]| Schema::check(&[first.clone(), record(&fields.join(","))], 1);
    assert_eq!(check([field("c", &named("long")), field("a", r#""A""#)]), Ok(()));
    assert_eq!(check([optional("int"), field("c", r#""A""#)]), Ok(()));
    let error = check([optional("string"), field("c", r#""A""#)]).unwrap_err().to_string();
    assert!(error.ends_with("at /c/x: it cannot take the earlier Int"), "{error}");
    let list = record(r#"{"name":"next","type":["null","Order"]}"#);
    assert_eq!(Schema::check(&[list.clone(), list], 1), Ok(()));
}

#[test]
fn no_json_schema_or_body_overflows_the_stack() {
    let nested = |levels| ["[".repeat(levels), "]".repeat(levels)].concat().into_bytes();
    assert_eq!(verdict(&[schema(r##"{"items":{"$ref":"#"}}"##)], &nested(127)), "fits");
    let chain = |len| {
        let links =
            (0..len).map(|n| format!(r##""{n}":{{"allOf":[{{"$ref":"#/$defs/{}"}}]}},"##, n + 1));
        let end = format!(r##""{len}":{{"minItems":1,"items":{{"$ref":"#"}}}}"##);
        [schema(&format!(
            r##"{{"$ref":"#/$defs/0","$defs":{{{}{end}}}}}"##,
            String::from_iter(links)
        ))]
    };
    assert!(verdict(&chain(1000), &nested(3)).starts_with("at /0/0: minimum 1 items"));
    assert!(verdict(&chain(1000), &nested(100)).contains("nested too deeply"));
    assert!(Schema::check(&chain(2500), 0).unwrap_err().to_string().contains("over 4000"));
}

#[test]
fn of_several_choices_the_one_that_nearly_fits_names_the_field() {
    let either = r#"{"properties":{"v":{"anyOf":[{"type":"null"},{"properties":{"n":{"type":"number"}}}]}}}"#;
    assert!(verdict(&[schema(either)], br#"{"v":{"n":"x"}}"#).starts_with("at /v/n: want number"));
}
