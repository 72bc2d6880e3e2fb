//! Where the archive is. No spelling has room for a secret, since tools print these values.

use std::path::PathBuf;

use apogee_common::config::syntax::{Expected, FilePath, Syntax};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ArchiveUrl {
    Folder(PathBuf),
    S3 { bucket: String, prefix: String },
}

fn is_plain(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}

fn after<'a>(scheme: &str, text: &'a str) -> Option<&'a str> {
    text.split_once("://").filter(|(own, _)| own.eq_ignore_ascii_case(scheme)).map(|it| it.1)
}

pub struct FolderOrS3;

impl Syntax<ArchiveUrl> for FolderOrS3 {
    fn parse(&self, text: &str) -> Result<ArchiveUrl, Expected> {
        let url = match after("s3", text) {
            Some(rest) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let s3 = ArchiveUrl::S3 {
                    bucket: bucket.into(),
                    prefix: prefix.trim_matches('/').into(),
                };
                (is_plain(bucket, "._-") && is_plain(rest, "._-/")).then_some(s3)
            }
            None => {
                let path = FilePath.parse(after("file", text).unwrap_or(text))?;
                path.is_absolute().then(|| ArchiveUrl::Folder(path.components().collect()))
            }
        };
        url.ok_or("a folder's full path, or s3://bucket/prefix".into())
    }

    fn show(&self, url: &ArchiveUrl) -> String {
        match url {
            ArchiveUrl::Folder(path) => FilePath.show(path),
            ArchiveUrl::S3 { bucket, prefix } => format!("s3://{bucket}/{prefix}"),
        }
    }
}

pub struct Endpoint;

impl Syntax<String> for Endpoint {
    fn parse(&self, text: &str) -> Result<String, Expected> {
        let url = ["http", "https"].into_iter().find_map(|scheme| {
            let host = after(scheme, text)?.trim_end_matches('/');
            is_plain(host, "._-:[]").then(|| format!("{scheme}://{host}"))
        });
        url.ok_or("https://host or http://host, with a port if need be".into())
    }

    fn show(&self, url: &String) -> String {
        url.clone()
    }
}
