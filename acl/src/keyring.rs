//! The account in `conf/tools.yml`, as which servers and `mqadmin` sign.

use std::path::Path;

use crate::{Credentials, Field, FileError, watch::Watched, yaml::Source};

pub struct Keyring(Watched<Credentials>);

impl Keyring {
    /// `None` if the installation has no such file, or a blank one. Otherwise it follows the file's changes.
    pub fn open(home: &Path) -> Result<Option<Self>, FileError> {
        fn read(path: &Path) -> Result<Vec<Source>, FileError> {
            Ok(vec![Source::read(path)?.ok_or_else(|| FileError::new(path, "it has gone"))?])
        }
        fn parse(sources: &[Source]) -> Result<Credentials, FileError> {
            sources[0].parse(|mut file| {
                let credentials = Credentials::take(&mut file);
                file.finish("accessKey, secretKey").and(credentials)
            })
        }
        let path = home.join("conf/tools.yml");
        let found = Source::read(&path)?.filter(|source| !source.is_blank());
        found.map(|_| Watched::start(&path, read, parse).map(Self)).transpose()
    }

    /// See [`Credentials::sign`].
    pub fn sign(&self, fields: &[Field<'_>], body: &[u8]) -> Vec<(&'static str, String)> {
        self.0.with(|credentials| credentials.sign(fields, body))
    }
}
