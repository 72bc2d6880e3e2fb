use std::path::PathBuf;
use std::time::Duration;

use proptest::prelude::*;

use super::syntax::*;
use super::{Settings, Sources};

crate::settings! {
    pub struct Sample {
        "brokerName" => name: String = "local".into(), NAME;
        "listenPort" => port: u16 = 1, Number(0..=u16::MAX);
        "traceOn" => trace: bool = false, FLAG;
        "mappedFileSize" | "mapedFileSize" => size: u32 = 64, Number(64..=4096);
        "fileReservedTime" => keep: Duration = Duration::ZERO, Hours(0..=100);
        "namesrvAddr" => servers: Vec<String> = Vec::new(), List(HOST_AND_PORT);
        "storePath" => path: Option<PathBuf> = None, Optional(FilePath);
    }
}

const CLEAN: &str = "brokerName=甲\nlistenPort=8876\ntraceOn=true\nmappedFileSize=128\n\
                     fileReservedTime=48\nnamesrvAddr=a.test:1;[::1]:2\nstorePath=/my data\n";

/// The printed config and the warnings, or the error; the scratch folder is left out of messages.
fn load(name: &str, content: impl AsRef<[u8]>) -> Result<(String, Vec<String>), String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    let tidy = |message: String| message.replace(&format!("{}/", folder.path().display()), "");
    let (config, warnings) = Sample::load(&path).map_err(|error| tidy(error.to_string()))?;
    Ok((config.to_properties(), warnings.iter().map(|w| tidy(w.to_string())).collect()))
}

#[test]
fn untidy_files_give_the_clean_result() {
    let variants = [
        CLEAN.into(),
        CLEAN.replace('\n', "\r\n").into_bytes(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', " \t\n").into(),
        CLEAN.replace('\n', " # 注释 C:\\users\\\n").into(),
        CLEAN.replace('=', "\u{a0}=\u{a0}").into(),
        CLEAN.replace('=', " : ").into(),
        CLEAN.replace(';', "; \\\n    ").into(),
        CLEAN.replace('甲', r"\u7532").into(),
        CLEAN.replace("traceOn=true", "TRACEON=True").into(),
        CLEAN.replace("mapped", "maped").into(),
        CLEAN.trim_end().into(),
        format!("{}\\", CLEAN.trim_end()).into(),
        format!("\u{feff}{CLEAN}").into(),
        format!("{CLEAN}mapedFileSize=0128\n").into(),
        [b"# \xd7\xa2\xca\xcd\n! \\u\n", CLEAN.as_bytes()].concat(),
    ];
    for variant in variants {
        let text = String::from_utf8_lossy(&variant);
        assert_eq!(load("a.conf", &variant), Ok((CLEAN.to_owned(), vec![])), "{text:?}");
    }
}

#[test]
fn toml_takes_the_same_keys() {
    let toml = "\u{feff}brokerName = '甲' # one\r\nlistenPort = 8_876\ntraceOn = true\n\
                mapedFileSize = 0x80\nfileReservedTime = '48'\n\
                namesrvAddr = ['a.test:1', '[::1]:2']\nstorePath = '/my data'";
    assert_eq!(load("a.TOML", toml), Ok((CLEAN.to_owned(), vec![])));
}

#[test]
fn errors_name_file_line_and_cause() {
    let cases: [(&str, &[u8], &str); 16] = [
        ("a.conf", b"listenPort=70000", "\"70000\": expected a whole number from 0 to 65535"),
        ("a.conf", b"listenPort= # later", "listenPort cannot be \"\""),
        ("a.conf", b"traceOn=yes", "expected true or false"),
        ("a.conf", b"fileReservedTime=2d", "a whole number of hours"),
        ("a.conf", b"brokerName=\"a\"", "without quotes"),
        ("a.conf", b"brokerName=a#first", "without spaces or #"),
        ("a.conf", b"brokerName=\x1b[2J", "\"\\u{1b}[2J\": expected no control"),
        ("a.conf", b"brokerName=\xd7\xa2\xca", "not valid UTF-8"),
        (
            "a.conf",
            b"namesrvAddr=a:1,b:2",
            "host:port (an IPv6 address in brackets), or several joined by ;",
        ),
        ("a.conf", b"namesrvAddr=10.0.0.256:1", "host:port"),
        ("a.conf", b"storePath=~/store", "not expanded"),
        ("a.conf", b"storePath=C:\\users", "four hex digits"),
        ("a.conf", "listenPort＝1".as_bytes(), "expected key=value"),
        ("a.toml", b"listenPort = -1", "from 0 to 65535"),
        ("a.toml", b"listenPort = ", "not valid TOML"),
        ("a.toml", b"[broker]\nlistenPort = 1", "not put in tables"),
    ];
    for (name, line, cause) in cases {
        let error = load(name, [b"# first\r\n\n", line].concat()).unwrap_err();
        assert!(error.starts_with(&format!("{name}:3: ")) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_key_with_two_values_is_an_error() {
    for name in ["a.conf", "a.toml"] {
        let error = load(name, "mappedFileSize=64\nmapedFileSize=128").unwrap_err();
        let cause = format!("mappedFileSize is \"128\" here but \"64\" at {name}:1");
        assert_eq!(error, format!("{name}:2: {cause}; keep one of the two"));
    }
}

#[test]
fn ignored_keys_are_reported_without_their_values() {
    let file =
        "initAuthenticationUser=s3cret\nlistnePort=s3cret\nlisten_port=1\nzzz=s3cret\ns3cret";
    let expected = [
        "a.conf:1: initAuthenticationUser is a RocketMQ key that has no effect here",
        "a.conf:2: unknown key listnePort is ignored; did you mean listenPort?",
        "a.conf:3: unknown key listen_port is ignored; did you mean listenPort?",
        "a.conf:4: unknown key zzz is ignored",
        "a.conf:5: a line with no known key and no value is ignored",
    ];
    let (printed, warnings) = load("a.conf", file).unwrap();
    assert_eq!(warnings, expected);
    assert_eq!(printed, Sample::default().to_properties());
    for (name, file) in [("a.toml", "password = s3cret"), ("a.conf", "password：s3cret")] {
        assert!(!load(name, file).unwrap_err().contains("s3cret"));
    }
}

#[test]
fn oversized_and_missing_files_are_refused() {
    let limit = "a.conf: a config file may hold at most 256 KiB and 2000 keys";
    assert_eq!(load("a.conf", "#".repeat(256 * 1024 + 1)).unwrap_err(), limit);
    assert_eq!(load("a.conf", "a=1\n".repeat(2001)).unwrap_err(), limit);
    let error = Sample::load("no/such.conf".as_ref()).unwrap_err().to_string();
    assert!(error.starts_with("no/such.conf: cannot read the file: "), "{error}");
}

#[test]
fn set_changes_one_key_or_nothing() {
    let mut config = Sample::default();
    config.set("fileReservedTime", " 2 ").unwrap();
    assert!(config.set("fileReservedTime", "101").is_err());
    assert_eq!(config.keep, Duration::from_secs(7200));
    let error = config.set("nothing", "1").unwrap_err();
    assert_eq!(error.to_string(), "\"nothing\" is not a key that can be set");
}

/// The config and the warnings from `CLEAN` under these variables, or the error.
fn overlaid(variables: &[(&str, &str)]) -> Result<(Sample, Vec<String>), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, CLEAN).unwrap();
    let mut sources = Sources::default();
    sources.add_file(file.path()).unwrap();
    sources.add_environment(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    let config = sources.settings().map_err(|error| error.to_string())?;
    Ok((config, sources.warnings().iter().map(ToString::to_string).collect()))
}

#[test]
fn a_variable_overrides_the_file_in_any_spelling_of_its_key() {
    let variables =
        [("APOGEE_listenPort", " 7 "), ("APOGEE_MAPEDFILESIZE", "256"), ("APOGEE_storePath", "")];
    let (config, warnings) = overlaid(&variables).unwrap();
    assert_eq!((config.port, config.size, &config.path, config.trace), (7, 256, &None, true));
    assert_eq!(warnings, [""; 0]);
    let refusal = config.refuse("listenPort", "no").to_string();
    assert_eq!(refusal, "APOGEE_listenPort: listenPort=7 is refused: no");
}

#[test]
fn errors_and_warnings_name_the_variable() {
    let error = overlaid(&[("APOGEE_traceOn", "yes")]).unwrap_err();
    assert_eq!(error, "APOGEE_traceOn: traceOn cannot be \"yes\": expected true or false");
    let error = overlaid(&[("APOGEE_listenPort", "1"), ("APOGEE_LISTENPORT", "2")]).unwrap_err();
    assert!(error.starts_with("APOGEE_listenPort: ") && error.contains("at APOGEE_LISTENPORT"));
    let (config, warnings) =
        overlaid(&[("APOGEE_LISTEN_PORT", "1"), ("APOGEE_zzz", "s3cret")]).unwrap();
    let expected = [
        "APOGEE_LISTEN_PORT: unknown key LISTEN_PORT is ignored; did you mean APOGEE_listenPort?",
        "APOGEE_zzz: unknown key zzz is ignored",
    ];
    assert_eq!(warnings, expected);
    assert_eq!(config.port, 8876);
}

#[test]
fn the_log_level_and_the_service_variables_of_kubernetes_are_no_settings() {
    let (config, warnings) = overlaid(&[
        ("APOGEE_LOG", "debug"),
        ("listenPort", "1"),
        ("APOGEE_PORT", "tcp://10.0.0.1:9876"),
        ("APOGEE_LISTEN_PORT", "tcp://10.0.0.1:9876"),
        ("APOGEE_PORT_9876_TCP", "tcp://10.0.0.1:9876"),
        ("APOGEE_BROKER_A_0_PORT_30901_TCP_ADDR", "10.0.0.1"),
        ("APOGEE_SERVICE_HOST", "10.0.0.1"),
        ("APOGEE_NAMESRV_SERVICE_PORT_MAIN", "9876"),
    ])
    .unwrap();
    assert_eq!((config.to_properties(), warnings), (CLEAN.to_owned(), vec![]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn printed_values_read_back(path in r"/[a-u甲 #!=:;\\]{0,12}") {
        let mut config = Sample::default();
        config.set("storePath", &path).unwrap();
        let printed = config.to_properties();
        prop_assert_eq!(load("a.conf", &printed), Ok((printed.clone(), vec![])));
    }

    #[test]
    fn any_text_loads_or_is_refused_with_its_line(text in r#"(storePath|[u0 #!=:"\[\\\r\n\x0c\x85甲]){0,20}"#) {
        for name in ["a.conf", "a.toml"] {
            if let Err(error) = load(name, &text) {
                let line = error.split(':').nth(1).unwrap_or_default();
                prop_assert!(line.parse::<usize>().is_ok(), "{}", error);
            }
        }
    }
}
