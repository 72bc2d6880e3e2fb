//! One declaration per key, and the loading, printing and setting that follow from it.

use std::collections::BTreeMap;
use std::path::Path;

use super::syntax::Expected;
use super::{ConfigError, Place, Problem, Sources, Warning};

/// Declares a config struct with public fields, its `Default` and its [`Settings`].
///
/// Each key is `"name" | "oldSpelling" => field: Type = default, syntax;`. A key whose unset value
/// derives from others ends with `, effective = method`, and prints what that method returns.
/// Other settings that the struct carries, and that are loaded by themselves, follow in `with { }`.
#[macro_export]
macro_rules! settings {
    (
        $(#[$meta:meta])*
        pub struct $config:ident {$(
            $(#[$field_meta:meta])*
            $name:literal $(| $old_name:literal)* => $field:ident: $type:ty = $default:expr,
                $syntax:expr $(, effective = $effective:ident)?;
        )*}
        $(with { $($part:ident: $part_type:ty),* })?
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone)]
        pub struct $config {
            $($(#[$field_meta])* pub $field: $type,)*
            $($(pub $part: $part_type,)*)?
            /// The lines that values were loaded from.
            pub origins: $crate::config::Origins,
        }

        impl Default for $config {
            fn default() -> Self {
                Self {
                    $($field: $default,)*
                    $($($part: Default::default(),)*)?
                    origins: Default::default(),
                }
            }
        }

        impl $crate::config::Settings for $config {
            const KEYS: &[$crate::config::Key<Self>] = &[$($crate::config::Key {
                name: $name,
                old_names: &[$($old_name),*],
                parse: |config, text| {
                    config.$field = $crate::config::syntax::Syntax::parse(&$syntax, text)?;
                    Ok(())
                },
                show: |config| {
                    let value = $crate::settings!(@value config.$field $(, $effective)?);
                    $crate::config::syntax::Syntax::<$type>::show(&$syntax, &value)
                },
            }),*];

            fn origins(&self) -> &$crate::config::Origins {
                &self.origins
            }

            fn origins_mut(&mut self) -> &mut $crate::config::Origins {
                &mut self.origins
            }
        }
    };
    (@value $config:ident.$field:ident) => { &$config.$field };
    (@value $config:ident.$field:ident, $effective:ident) => { Some($config.$effective()) };
}

/// The line or variable that set each key, by the key's name.
pub type Origins = BTreeMap<&'static str, Place>;

/// One key of the config struct `C`.
pub struct Key<C> {
    pub name: &'static str,
    pub old_names: &'static [&'static str],
    pub parse: fn(&mut C, &str) -> Result<(), Expected>,
    pub show: fn(&C) -> String,
}

impl<C: Settings> Key<C> {
    pub(super) fn find(name: &str) -> Option<&'static Self> {
        let same = |spelling: &&str| spelling.eq_ignore_ascii_case(name);
        C::KEYS.iter().find(|key| same(&key.name) || key.old_names.iter().any(same))
    }

    pub(super) fn assign(&self, config: &mut C, text: &str) -> Result<(), Problem> {
        let text = text.trim();
        let parsed = if text.contains(char::is_control) {
            Err(r"no control characters; write \\ for a \".into())
        } else if text.contains(char::REPLACEMENT_CHARACTER) {
            Err("valid UTF-8".into())
        } else if text.starts_with(['"', '\'', '“', '‘']) {
            Err("a value without quotes".into())
        } else {
            (self.parse)(config, text)
        };
        let value = || text.chars().take(200).collect();
        parsed.map_err(|expected| Problem::BadValue { key: self.name, value: value(), expected })
    }
}

/// A program's configuration, as declared with [`settings!`](crate::settings).
pub trait Settings: Default + 'static {
    const KEYS: &[Key<Self>];

    fn origins(&self) -> &Origins;

    fn origins_mut(&mut self) -> &mut Origins;

    /// The defaults, overlaid with a file: TOML if its name ends in `.toml`, else Java properties.
    /// The caller shows the warnings.
    fn load(path: &Path) -> Result<(Self, Vec<Warning>), ConfigError> {
        let mut sources = Sources::default();
        sources.add_file(path)?;
        Ok((sources.settings()?, sources.warnings()))
    }

    /// Sets one key from text. After an error nothing has changed.
    fn set(&mut self, name: &str, value: &str) -> Result<(), ConfigError> {
        let nowhere = |problem| ConfigError { place: None, problem };
        let key = Key::find(name).ok_or_else(|| nowhere(Problem::UnknownKey(name.to_owned())))?;
        key.assign(self, value).map_err(nowhere)?;
        self.origins_mut().remove(key.name);
        Ok(())
    }

    /// A `key=value` line for every key, in a form that [`load`](Self::load) reads back.
    fn to_properties(&self) -> String {
        let line = |key: &Key<Self>| {
            let value = (key.show)(self).replace('\\', r"\\").replace('#', r"\#");
            format!("{}={value}\n", key.name)
        };
        Self::KEYS.iter().map(line).collect()
    }

    /// The error for a well-formed value that the program cannot run with.
    fn refuse(&self, name: &'static str, reason: &'static str) -> ConfigError {
        let problem = match Key::find(name) {
            Some(key) => Problem::Unsupported { key: key.name, value: (key.show)(self), reason },
            None => Problem::UnknownKey(name.to_owned()),
        };
        ConfigError { place: self.origins().get(name).cloned(), problem }
    }
}
