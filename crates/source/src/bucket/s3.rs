//! The two requests of S3 that we need: a listing, and an object.
//!
//! `object_store` only signs them. Its own client has no client certificates and no size limits,
//! and cannot tell the marker of a folder from a file.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT_ENCODING, ETAG, IF_NONE_MATCH};
use reqwest::{Response, StatusCode, Url};
use serde::Deserialize;

use crate::credentials::{invalid, line};
use crate::download::body;
use crate::files::too_many_files;
use crate::{Connection, Limits, SourceError};

const DEFAULT_REGION: &str = "us-east-1";
const MAX_PAGE_BYTES: u64 = 16 << 20;
const MAX_KEY_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BucketAccess {
    /// A host, with its port if need be.
    pub endpoint: String,
    pub name: String,
    /// Without one, the server is asked.
    pub region: Option<String>,
    /// Uses plain HTTP.
    pub insecure: bool,
    /// `None` is anonymous.
    pub keys: Option<AccessKeys>,
    pub connection: Connection,
    pub timeout: Duration,
}

/// `Debug` shows no value.
#[derive(Clone, PartialEq, Eq)]
pub struct AccessKeys {
    id: String,
    secret: String,
}

impl AccessKeys {
    /// Reads `accesskey` and `secretkey`. As in Flux, an empty one means anonymous.
    pub fn from_secret(secret: &BTreeMap<String, Vec<u8>>) -> Result<Option<Self>, SourceError> {
        if !secret.contains_key("accesskey") || !secret.contains_key("secretkey") {
            return Err(invalid("needs 'accesskey' and 'secretkey'"));
        }
        let pair = line(secret, "accesskey")?.zip(line(secret, "secretkey")?);
        match pair {
            Some((id, _)) if !id.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(invalid("has an 'accesskey' that is not printable ASCII"))
            }
            pair => Ok(pair.map(|(id, secret)| Self { id, secret })),
        }
    }
}

impl fmt::Debug for AccessKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AccessKeys(..)")
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Object {
    pub etag: String,
    pub size: u64,
}

pub(super) enum Answer {
    Found(String, Box<Response>),
    Unchanged,
    Missing,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    /// Required, so that some other server's page does not read as an empty bucket.
    is_truncated: bool,
    #[serde(default)]
    contents: Vec<Listed>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    key: String,
    #[serde(default)]
    e_tag: String,
    size: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Refusal {
    code: String,
    message: String,
    region: Option<String>,
}

pub(super) struct S3 {
    access: BucketAccess,
    region: Mutex<String>,
}

impl S3 {
    pub fn new(access: BucketAccess) -> Result<Self, SourceError> {
        let made_of = |text: &str, extra: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric() || extra.ends_with(c))
                && (text.chars()).all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        let region = access.region.as_deref().unwrap_or(DEFAULT_REGION);
        for (is_valid, message) in [
            (
                made_of(access.endpoint.trim_end_matches('/'), "-._:]["),
                "the endpoint must be a host, with no scheme and no path",
            ),
            (
                made_of(&access.name, "-._:"),
                "the bucket's name is not valid",
            ),
            (is_region(region), "the region is not valid"),
        ] {
            if !is_valid {
                return Err(SourceError::invalid_url(message));
            }
        }
        Ok(Self {
            region: Mutex::new(region.to_owned()),
            access,
        })
    }

    pub fn access(&self) -> &BucketAccess {
        &self.access
    }

    pub async fn list(
        &self,
        prefix: &str,
        limits: &Limits,
    ) -> Result<BTreeMap<String, Object>, SourceError> {
        let (mut objects, mut resume) = (BTreeMap::new(), String::new());
        loop {
            let query = format!("?{resume}list-type=2&prefix={}", escape(prefix));
            let page = body(self.list_page(&query).await?, MAX_PAGE_BYTES).await?;
            let page: Page = quick_xml::de::from_reader(&page[..]).map_err(|cause| {
                SourceError::content(format!("the answer is no listing of a bucket: {cause}"))
            })?;
            for Listed { key, e_tag, size } in page.contents {
                if key.len().max(e_tag.len()) > MAX_KEY_BYTES {
                    let message =
                        format!("a key is longer than the limit of {MAX_KEY_BYTES} bytes");
                    return Err(SourceError::too_large(message));
                }
                let etag = e_tag.trim_matches('"').to_owned();
                objects.insert(key, Object { etag, size });
            }
            if objects.len() as u64 > limits.files {
                return Err(too_many_files(limits));
            }
            resume = match page.next_continuation_token {
                _ if !page.is_truncated => return Ok(objects),
                Some(token) => format!("continuation-token={}&", escape(&token)),
                None => return Err(SourceError::content("the listing breaks off")),
            };
        }
    }

    /// A refusal may name the bucket's region, which then gets one try.
    async fn list_page(&self, query: &str) -> Result<Response, SourceError> {
        let mut may_move = self.access.region.is_none();
        loop {
            let response = self.send(query, None).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let mut refusal = Refusal::of(response).await;
            match refusal.region.take().filter(|region| is_region(region)) {
                Some(region) if std::mem::take(&mut may_move) => *self.region.lock() = region,
                _ => return Err(self.error(status, refusal)),
            }
        }
    }

    pub async fn get(&self, key: &str, unless: Option<&str>) -> Result<Answer, SourceError> {
        if key.split('/').any(|name| matches!(name, "." | "..")) {
            return Err(SourceError::content("its key has '.' or '..' in its path"));
        }
        let path = key.split('/').map(escape).collect::<Vec<_>>().join("/");
        let response = self.send(&path, unless).await?;
        match response.status() {
            StatusCode::OK => {
                let etag = response.headers().get(ETAG).and_then(|v| v.to_str().ok());
                let etag = etag
                    .unwrap_or_default()
                    .trim_start_matches("W/")
                    .trim_matches('"');
                Ok(Answer::Found(etag.to_owned(), Box::new(response)))
            }
            StatusCode::NOT_MODIFIED => Ok(Answer::Unchanged),
            StatusCode::NOT_FOUND => Ok(Answer::Missing),
            status => Err(self.error(status, Refusal::of(response).await)),
        }
    }

    async fn send(&self, target: &str, unless: Option<&str>) -> Result<Response, SourceError> {
        let region = self.region.lock().clone();
        let malformed = || SourceError::invalid_url("the endpoint is not a valid host and port");
        let url =
            Url::parse(&(root_url(&self.access, &region) + target)).map_err(|_| malformed())?;
        let mut signed = HttpRequest::new(HttpRequestBody::empty());
        *signed.uri_mut() = url.as_str().parse().map_err(|_| malformed())?;
        if let Some(AccessKeys { id, secret }) = self.access.keys.clone() {
            let credential = AwsCredential {
                key_id: id,
                secret_key: secret,
                token: None,
            };
            (AwsAuthorizer::new(&credential, "s3", &region).try_authorize(&mut signed, None))
                .map_err(|_| SourceError::authentication("cannot sign the request"))?;
        }
        // The client names the host itself, also after a redirect.
        signed.headers_mut().remove("host");
        let request = self.access.connection.client(&url).await?.get(url);
        let mut request =
            (request.headers(signed.into_parts().0.headers)).header(ACCEPT_ENCODING, "identity");
        if let Some(etag) = unless.filter(|etag| !etag.is_empty()) {
            request = request.header(IF_NONE_MATCH, format!("\"{etag}\""));
        }
        crate::redirects::send(request).await
    }

    fn error(&self, status: StatusCode, refusal: Refusal) -> SourceError {
        SourceError::remote(match refusal.code.as_str() {
            "NoSuchBucket" => format!("bucket '{}' not found", self.access.name),
            "" => format!("the server answered {status}"),
            code => format!("{code}: {}", refusal.message),
        })
    }
}

impl Refusal {
    async fn of(response: Response) -> Self {
        let region = response.headers().get("x-amz-bucket-region");
        let region = region.and_then(|value| Some(value.to_str().ok()?.to_owned()));
        let text = body(response, 64 << 10).await.unwrap_or_default();
        let mut refusal: Self = quick_xml::de::from_reader(&text[..]).unwrap_or_default();
        refusal.region = region.or(refusal.region);
        refusal
    }
}

fn is_region(text: &str) -> bool {
    (text.chars()).all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// The bucket goes in the path, except at the clouds that want it in the host.
fn root_url(access: &BucketAccess, region: &str) -> String {
    let scheme = if access.insecure { "http" } else { "https" };
    let (name, mut host) = (
        &access.name,
        access.endpoint.trim_end_matches('/').to_owned(),
    );
    if host == "s3.amazonaws.com" {
        host = format!("s3.{region}.amazonaws.com");
    }
    let is_cloud = host.starts_with("s3") && host.ends_with(".amazonaws.com")
        || host.ends_with(".aliyuncs.com");
    match is_cloud && !name.contains(['.', ':', '_']) {
        true => format!("{scheme}://{name}.{host}/"),
        false => format!("{scheme}://{host}/{}/", escape(name)),
    }
}

/// As the signature spells it: all but the unreserved characters.
fn escape(text: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bucket_is_in_the_path_or_the_host_and_nothing_else_is() {
        for (endpoint, name, want) in [
            ("s3.example:9000", "a", Some("https://s3.example:9000/a/")),
            ("[::1]:9000", "a", Some("https://[::1]:9000/a/")),
            (
                "s3.amazonaws.com",
                "a",
                Some("https://a.s3.eu.amazonaws.com/"),
            ),
            (
                "s3.amazonaws.com",
                "a.b",
                Some("https://s3.eu.amazonaws.com/a.b/"),
            ),
            ("https://s3.example", "a", None),
            ("me@s3.example", "a", None),
            ("s3.example", "..", None),
            ("s3.example", "a/b", None),
            ("s3.example", "", None),
        ] {
            let s3 = S3::new(BucketAccess {
                endpoint: endpoint.into(),
                name: name.into(),
                region: None,
                insecure: false,
                keys: None,
                connection: Connection::default(),
                timeout: Duration::ZERO,
            });
            let url = s3.ok().map(|s3| root_url(&s3.access, "eu"));
            assert_eq!(url.as_deref(), want, "{endpoint} {name}");
        }
    }
}
