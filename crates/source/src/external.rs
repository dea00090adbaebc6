//! Downloads an archive that another controller serves, and checks it against its stated digest.

use std::time::Duration;

use reqwest::Url;
use sha2::{Digest as _, Sha384, Sha512};

use crate::url::redact;
use crate::{Blob, Connection, Files, SourceError, Store, blocking, within};

const TIMEOUT: Duration = Duration::from_secs(300);

impl Store {
    /// `digest` is `ALGORITHM:HEX`. Nothing is unpacked before it has matched.
    pub async fn fetch_archive(&self, url: &str, digest: &str) -> Result<Files, SourceError> {
        let (algorithm, stated) = digest.split_once(':').unwrap_or(("", digest));
        let compute: fn(&Blob) -> String = match algorithm {
            "sha256" => |blob| blob.sha256().to_string(),
            "sha384" => |blob| blob.with_bytes(|bytes| hex::encode(Sha384::digest(bytes))),
            "sha512" => |blob| blob.with_bytes(|bytes| hex::encode(Sha512::digest(bytes))),
            _ => {
                return Err(SourceError::content(format!(
                    "cannot check the digest '{digest}'; have its producer use sha256, sha384 or sha512"
                )));
            }
        };
        let place = |error: SourceError| error.context(redact(url));
        let archive = within(TIMEOUT, self.get(url)).await.map_err(place)?;
        let (store, algorithm, stated) = (self.clone(), algorithm.to_owned(), stated.to_owned());
        let unpacked = blocking(move || match compute(&archive) {
            computed if computed == stated => store.unpack(&archive),
            computed => Err(SourceError::content(format!(
                "its digest is {algorithm}:{computed}, not {algorithm}:{stated}"
            ))),
        });
        unpacked.await.map_err(place)
    }

    async fn get(&self, url: &str) -> Result<Blob, SourceError> {
        let url = (Url::parse(url).ok())
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| SourceError::invalid_url("not a valid http:// or https:// URL"))?;
        let client = Connection::default().client(&url).await?;
        let response = crate::redirects::send(client.get(url)).await?;
        match response.status() {
            status if status.is_success() => {
                self.download(response, self.limits().file_bytes).await
            }
            status => Err(SourceError::remote(format!("the server answered {status}"))),
        }
    }
}
