//! The catalog as entries and as a file, and the values that it puts in force.

use std::time::Duration;

use apogee_catalog::{Catalog, CatalogError, Entries, Origin, Policy};

const FILE: &str = r#"[tenants.acme]
allowedClusters = ["east", "west"]
adminKeys = ["acme-admin"]

[namespaces.shop]
tenant = "acme"

[namespaces.shop.policy]
maxTopics = "3"
publishRate = "200/s"
ttl = "7d"

[topics."shop%orders".policy]
retentionSize = "1GiB"
ttl = "unlimited"

[[topics."shop%orders".schemas]]
type = "json"
definition = """
{}
"""
"#;

fn catalog() -> Catalog {
    Catalog::from_toml(FILE.as_bytes()).expect("it is valid")
}

/// Controllers and brokers keep these, so they may only be added to.
#[test]
fn the_entries_are_this_text() {
    let mut catalog = catalog();
    catalog.deleted.insert("old".parse().unwrap());
    let expected = [
        ("deleted old", ""),
        ("namespace shop", "acme"),
        ("namespace shop maxTopics", "3"),
        ("namespace shop publishRate", "200/s"),
        ("namespace shop ttl", "7d"),
        ("schema shop%orders 001", "json {}\n"),
        ("tenant acme", ""),
        ("tenant acme adminKeys", "acme-admin"),
        ("tenant acme allowedClusters", "east,west"),
        ("topic shop%orders retentionSize", "1GiB"),
        ("topic shop%orders ttl", "unlimited"),
    ];
    let mut entries: Entries = expected.map(|(key, value)| (key.into(), value.into())).into();
    assert_eq!(catalog.entries(), entries);
    entries.extend(["galaxy far", "namespace shop newKey"].map(|key| (key.into(), "x".into())));
    assert_eq!(Catalog::from_entries(&entries), Ok(catalog));
}

#[test]
fn a_file_reads_back_however_it_was_saved() {
    assert_eq!(catalog().to_toml(), FILE);
    let typed = FILE.replace("ttl = \"7d\"", "TTL = ' 168h '  # a week ").replace("\"3\"", "3");
    for text in [format!("\u{FEFF}{FILE}"), FILE.replace('\n', "\r\n"), typed] {
        assert_eq!(Catalog::from_toml(text.as_bytes()), Ok(catalog()));
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (right, wrong, line, cause) in [
        ("\"7d\"", "7", 11, "ttl cannot be \"7\"; expected a time"),
        ("publishRate", "publishRat", 10, "did you mean publishRate?"),
        ("maxTopics = \"3\"", "TTL = \"1d\"", 11, "set twice"),
        ("adminKeys", "adminKey", 3, "unknown field `adminKey`"),
        ("tenant = \"acme\"", "tenant = \"a b\"", 6, "may hold only"),
        ("\"json\"", "\"xml\"", 18, "expected json or avro"),
    ] {
        let error = Catalog::from_toml(FILE.replace(right, wrong).as_bytes()).unwrap_err();
        assert!(error.line == line && error.cause.contains(cause), "{error}");
    }
}

#[test]
fn its_parts_must_agree() {
    let check = |right, wrong| {
        Catalog::from_toml(FILE.replace(right, wrong).as_bytes()).unwrap().with_defaults().check()
    };
    assert_eq!(check("", ""), Ok(()));
    assert!(matches!(check("tenants.acme", "tenants.other"), Err(CatalogError::NoTenant(_))));
    assert!(matches!(check("shop%", "other%"), Err(CatalogError::NoNamespace(_))));
    assert_eq!(check("tenants.acme", "tenants.default"), Err(CatalogError::Default));
    assert_eq!(check("acme-admin", "a,b"), Err(CatalogError::Listed("a,b".into())));
    let misplaced = check("retentionSize = \"1GiB\"", "maxTopics = 1");
    assert_eq!(misplaced, Err(CatalogError::NotForTopics("maxTopics")));
}

#[test]
fn each_key_comes_from_the_nearest_level_that_sets_it() {
    let broker = Policy::defaults(Duration::from_secs(72 * 3600), true, true);
    for (topic, key, value, origin) in [
        ("shop%orders", "ttl", "unlimited", Origin::Topic),
        ("shop%orders", "publishRate", "200/s", Origin::Namespace),
        ("shop%orders", "retentionTime", "unlimited", Origin::Broker),
        ("shop%other", "retentionTime", "3d", Origin::Broker),
        ("%RETRY%shop%g", "ttl", "unlimited", Origin::Broker),
        ("%RETRY%shop%g", "publishRate", "200/s", Origin::Namespace),
        ("%DLQ%shop%g", "ttl", "unlimited", Origin::Broker),
    ] {
        let all = catalog().in_force("shop", Some(&topic.parse().unwrap()), &broker);
        let found = all.iter().find(|it| it.key == key).unwrap();
        assert_eq!((&*found.value, found.origin, all.len()), (value, origin, Policy::KEYS.len()));
    }
}
