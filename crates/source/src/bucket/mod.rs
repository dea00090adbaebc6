//! Follows the objects of an S3 bucket. Only what a listing shows as changed is downloaded.

mod s3;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Write as _;

use futures::{StreamExt, TryStreamExt, stream};
use manifest::{Digest, Tree};
pub use s3::{AccessKeys, BucketAccess};
use s3::{Object, S3};

use crate::files::{IGNORE_FILE, PathFilter};
use crate::{Blob, Files, SourceError, Store, blocking, within};

const DOWNLOADS_AT_ONCE: usize = 16;
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// Keep it between looks: it remembers what it has downloaded.
pub struct Bucket {
    s3: S3,
    /// The ETag and the text of the bucket's ignore file.
    ignore_file: Option<(String, String)>,
    listing: Listing,
    files: Files,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Listing {
    /// Those that are not ignored, by key.
    objects: BTreeMap<String, Object>,
    /// As in Flux, it is one of the files and no part of the revision.
    ignore_file: Option<String>,
}

impl Listing {
    /// The digest of a line `KEY ETAG` for each object, which is Flux's revision.
    pub fn digest(&self) -> Digest {
        let mut lines = String::new();
        for (key, object) in &self.objects {
            let _ = writeln!(lines, "{key} {}", object.etag);
        }
        Digest::of(lines)
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }
}

impl Bucket {
    /// Sends nothing.
    pub fn new(access: BucketAccess) -> Result<Self, SourceError> {
        Ok(Self {
            s3: S3::new(access)?,
            ignore_file: None,
            listing: Listing::default(),
            files: Files::default(),
        })
    }

    pub fn access(&self) -> &BucketAccess {
        self.s3.access()
    }

    /// Applies the `.sourceignore` at the bucket's root and then `ignore`. Flux has no default
    /// exclusions for a bucket.
    pub async fn list(
        &mut self,
        prefix: &str,
        ignore: Option<&str>,
        store: &Store,
    ) -> Result<Listing, SourceError> {
        within(self.access().timeout, async {
            let mut objects = self.s3.list(prefix, &store.limits()).await?;
            let listed = objects.remove(IGNORE_FILE).map(|object| object.etag);
            let known = self.ignore_file.as_ref().map(|(etag, _)| etag);
            // Outside the prefix, no listing tells of it.
            if !IGNORE_FILE.starts_with(prefix) || listed.as_ref() != known {
                self.read_ignore_file(store).await?;
            }
            let own_rules = self.ignore_file.as_ref().map(|(_, text)| text.as_str());
            let filter = PathFilter::new(own_rules.into_iter().chain(ignore))?;
            let ignore_file = own_rules.map(str::to_owned);
            blocking(move || {
                objects.retain(|key, _| !key.ends_with('/') && !filter.excludes(key));
                Ok(Listing {
                    objects,
                    ignore_file,
                })
            })
            .await
        })
        .await
    }

    async fn read_ignore_file(&mut self, store: &Store) -> Result<(), SourceError> {
        let known = self.ignore_file.as_ref().map(|(etag, _)| etag.as_str());
        match self.s3.get(IGNORE_FILE, known).await? {
            s3::Answer::Unchanged => {}
            s3::Answer::Missing => self.ignore_file = None,
            s3::Answer::Found(etag, response) => {
                let text = store.download(*response, MAX_IGNORE_FILE_BYTES).await;
                let text = text.map_err(|error| error.context(IGNORE_FILE))?;
                let text = text.with_bytes(|bytes| String::from_utf8_lossy(bytes).into_owned());
                self.ignore_file = Some((etag, text));
            }
        }
        Ok(())
    }

    /// Fails if an object has changed since the listing, so that a revision names what it holds.
    pub async fn fetch(&mut self, listing: &Listing, store: &Store) -> Result<Files, SourceError> {
        if *listing == self.listing {
            return Ok(self.files.clone());
        }
        let mut builder = store.builder()?;
        let mut total = 0_u64;
        for (key, object) in &listing.objects {
            total = total.saturating_add(object.size);
            builder.check_room(key, object.size, total)?;
        }
        let (kept, new): (Vec<_>, Vec<_>) = (listing.objects.clone().into_iter())
            .partition(|(key, object)| self.listing.objects.get(key) == Some(object));
        let mut downloads = stream::iter(new)
            .map(|(key, object)| download(&self.s3, key, object, store))
            .buffered(DOWNLOADS_AT_ONCE);
        let mut builder = within(self.access().timeout, async move {
            while let Some((key, content)) = downloads.try_next().await? {
                let add =
                    move || (builder.add_file(&key, content.reader(), false)).map(|()| builder);
                builder = blocking(add).await?;
            }
            Ok(builder)
        })
        .await?;
        let (before, ignore_file) = (self.files.clone(), listing.ignore_file.clone());
        let files = blocking(move || {
            if let Some(text) = ignore_file {
                builder.add_file(IGNORE_FILE, text.as_bytes(), false)?;
            }
            for (key, _) in kept {
                let path = manifest::tree::join("", &key).unwrap_or_default();
                let content = before.0.read(&path).map_err(SourceError::content)?;
                builder.add_file(&key, &*content, false)?;
            }
            builder.finish()
        });
        (self.files, self.listing) = (files.await?, listing.clone());
        Ok(self.files.clone())
    }
}

async fn download(
    s3: &S3,
    key: String,
    object: Object,
    store: &Store,
) -> Result<(String, Blob), SourceError> {
    let content = async {
        match s3.get(&key, None).await? {
            s3::Answer::Found(etag, response) if etag.is_empty() || etag == object.etag => {
                store.download(*response, object.size).await
            }
            _ => Err(SourceError::remote("it changed during the download")),
        }
    };
    match content.await {
        Ok(content) => Ok((key, content)),
        Err(error) => Err(error.context(format_args!("failed to get '{key}' object"))),
    }
}
