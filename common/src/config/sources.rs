//! A file and the environment, read once for all the settings of a program.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::file::Entry;
use super::tls::TlsConfig;
use super::{ConfigError, Key, Problem, Settings, Warning, environment, file};

const USUAL_TLS_FILE: &str = "/etc/rocketmq/tls.properties";

/// Keys and values in layers, of which a later one overrides an earlier one.
#[derive(Default)]
pub struct Sources {
    layers: Vec<Vec<Entry>>,
    /// What the file for TLS says about anything else.
    strays: Vec<Entry>,
    /// The keys of the settings that have been taken.
    names: Vec<&'static str>,
    old_names: Vec<&'static str>,
}

impl Sources {
    /// All that this process is told, from the weakest: Java's options, the file for TLS, `file`,
    /// and `APOGEE_<key>`. The first two count only for TLS.
    pub fn of_process(file: Option<&Path>) -> Result<Self, ConfigError> {
        let options = |name| environment::java_options(name, &env::var(name).unwrap_or_default());
        let layers = Vec::from(["JAVA_OPT", "JAVA_OPT_EXT"].map(options));
        let (after_options, mut sources) = (layers.len(), Self { layers, ..Self::default() });
        file.map(|file| sources.add_file(file)).transpose()?;
        sources.add_environment(env::vars_os());
        let usual = || Some(PathBuf::from(USUAL_TLS_FILE)).filter(|path| path.exists());
        if let Some(path) = sources.settings::<TlsConfig>()?.file.or_else(usual) {
            let entries;
            (entries, sources.strays) = file::read(&path)?.into_iter().partition(is_for_tls);
            sources.layers.insert(after_options, entries);
        }
        Ok(sources)
    }

    /// Adds a file: TOML if its name ends in `.toml`, else Java properties.
    pub fn add_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        self.layers.push(file::read(path)?);
        Ok(())
    }

    /// Adds the variables that are named `APOGEE_<key>`.
    pub fn add_environment(&mut self, variables: impl IntoIterator<Item = (OsString, OsString)>) {
        self.layers.push(environment::read(variables));
    }

    /// The defaults of `C`, overlaid with each layer.
    pub fn settings<C: Settings>(&mut self) -> Result<C, ConfigError> {
        self.names.extend(C::KEYS.iter().map(|key| key.name));
        self.old_names.extend(C::KEYS.iter().flat_map(|key| key.old_names));
        let mut config = C::default();
        for layer in &self.layers {
            overlay(&mut config, layer)?;
        }
        Ok(config)
    }

    /// One for each entry that no call of [`settings`](Self::settings) has used.
    pub fn warnings(self) -> Vec<Warning> {
        let is_ignored = |entry: &Entry| {
            let mut spellings = self.names.iter().chain(&self.old_names);
            !spellings.any(|name| name.eq_ignore_ascii_case(&entry.key))
        };
        let ignored = self.layers.into_iter().flatten().filter(is_ignored);
        let ignored = ignored.map(|entry| Warning::ignored(entry, self.names.iter().copied()));
        ignored.chain(self.strays.into_iter().map(Warning::stray)).collect()
    }

    /// For a tool, whose environment may hold a server's keys too.
    pub fn tls_warnings(mut self) -> Vec<Warning> {
        self.layers.iter_mut().for_each(|layer| layer.retain(is_for_tls));
        self.warnings()
    }
}

fn is_for_tls(entry: &Entry) -> bool {
    environment::is_tls(&entry.key) || Key::<TlsConfig>::find(&entry.key).is_some()
}

fn overlay<C: Settings>(config: &mut C, layer: &[Entry]) -> Result<(), ConfigError> {
    let mut seen = super::Origins::new();
    for Entry { place, key, value } in layer {
        let Some(key) = Key::<C>::find(key) else { continue };
        let earlier = (key.show)(config);
        key.assign(config, value).map_err(|problem| problem.at(place))?;
        let value = (key.show)(config);
        if let Some(earlier_place) = seen.insert(key.name, place.clone()).map(Box::new)
            && value != earlier
        {
            return Err(
                Problem::Conflict { key: key.name, value, earlier, earlier_place }.at(place)
            );
        }
    }
    config.origins_mut().extend(seen);
    Ok(())
}
