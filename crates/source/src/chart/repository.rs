//! Talks to a chart repository: an index over HTTP, or a path in a registry.
//!
//! The login goes only to the repository's own server, unless `pass_credentials` extends it to the
//! servers that the index names. It never follows a redirect to another server.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use manifest::{Digest, Hasher};
use parking_lot::Mutex;
use reqwest::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use reqwest::{Response, StatusCode, Url};

use super::{ChartError, Charts, Held, Index, Stage};
use crate::credentials::{invalid, line};
use crate::oci::{self, Access};
use crate::url::{decode, may_share_credentials, redact};
use crate::{Blob, Connection, SourceError, within};

type Secret = BTreeMap<String, Vec<u8>>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Repository {
    /// With no login, and a `/` at the end of its path.
    url: Url,
    login: Option<(String, String)>,
    access: Access,
    pass_credentials: bool,
}

/// One revision of an index, good or not.
#[derive(Clone)]
pub struct IndexFile {
    pub content: Blob,
    pub index: Result<Held<Index>, ChartError>,
    /// With the repository that it is valid for.
    etag: Option<(Digest, HeaderValue)>,
}

/// The sessions with a registry, by chart, so that a token is used until it expires.
#[derive(Clone, Default)]
pub(super) struct Sessions(Arc<Mutex<HashMap<String, oci::Repository>>>);

impl Repository {
    pub fn new(url: &str) -> Result<Self, SourceError> {
        let malformed = || {
            let shown = redact(url);
            SourceError::invalid_url(format!("'{shown}' is not an http, https or oci URL"))
        };
        let mut url = (Url::parse(url).ok())
            .filter(|url| matches!(url.scheme(), "http" | "https" | "oci") && url.has_host())
            .ok_or_else(malformed)?;
        let password = decode(url.password().unwrap_or_default());
        let login = Some((decode(url.username()), password)).filter(|(name, _)| !name.is_empty());
        let _ = (url.set_username(""), url.set_password(None));
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self {
            url,
            login,
            access: Access::default(),
            pass_credentials: false,
        })
    }

    /// Reads the Secret behind `secretRef`. Once it also held certificates, which count unless
    /// [`Self::with_connection`] comes later.
    pub fn with_secret(mut self, secret: &Secret) -> Result<Self, SourceError> {
        match (line(secret, "username")?, line(secret, "password")?) {
            (Some(username), Some(password)) => self.login = Some((username, password)),
            (None, None) => {}
            _ => return Err(invalid("needs both 'username' and 'password', or neither")),
        }
        if self.is_oci() {
            self.access.keychain.add(secret)?;
        }
        let keys = ["ca.crt", "tls.crt", "caFile", "certFile"];
        if keys
            .iter()
            .any(|key| secret.get(*key).is_some_and(|value| !value.is_empty()))
        {
            self.access.connection = Connection::default().with_certificates(secret)?;
        }
        Ok(self)
    }

    #[must_use]
    pub fn with_connection(mut self, connection: Connection) -> Self {
        self.access.connection = connection;
        self
    }

    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.access.timeout = timeout;
        self
    }

    #[must_use]
    pub fn passing_credentials(mut self, pass: bool) -> Self {
        self.pass_credentials = pass;
        self
    }

    /// Allows plain HTTP to a registry.
    #[must_use]
    pub fn insecure(mut self, insecure: bool) -> Self {
        self.access.insecure = insecure;
        self
    }

    pub fn is_oci(&self) -> bool {
        self.url.scheme() == "oci"
    }

    /// The URL without what can hold a secret.
    pub fn shown(&self) -> String {
        redact(self.url.as_str().trim_end_matches('/'))
    }

    pub(super) fn has_url_of(&self, other: &Self) -> bool {
        self.url == other.url
    }

    /// Names a request together with our credentials, so that nobody is handed what others fetched
    /// with theirs.
    pub(super) fn key(&self, parts: &[&str]) -> Digest {
        static SEEDS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
        let mut hasher = Hasher::default();
        for seed in &*SEEDS {
            hasher.part(seed.hash_one(self).to_le_bytes());
        }
        parts.iter().fold(&mut hasher, Hasher::part).finish()
    }

    pub(super) fn registry(
        &self,
        chart: &str,
        sessions: &Sessions,
    ) -> Result<oci::Repository, SourceError> {
        let address = format!("{}{chart}", self.url).parse()?;
        let mut sessions = sessions.0.lock();
        let session = sessions.entry(chart.to_owned());
        let session = session.or_insert_with(|| oci::Repository::new(address, self.access.clone()));
        Ok(session.clone())
    }

    /// A relative URL takes the repository's query along, which may be what grants access.
    fn resolve(&self, reference: &str) -> Result<Url, SourceError> {
        let url = Url::parse(reference).or_else(|_| {
            let mut url = self.url.join(reference)?;
            if url.origin() == self.url.origin() {
                url.set_query(self.url.query());
            }
            Ok::<_, <Url as std::str::FromStr>::Err>(url)
        });
        let url = url
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| {
            let shown = redact(reference);
            SourceError::content(format!("'{shown}' is not an http or https URL"))
        })
    }

    async fn get(&self, url: &Url, etag: Option<&HeaderValue>) -> Result<Response, SourceError> {
        let mut request = self.access.connection.client(url).await?.get(url.clone());
        let is_trusted = self.pass_credentials || may_share_credentials(&self.url, url);
        if let Some((username, password)) = self.login.as_ref().filter(|_| is_trusted) {
            request = request.basic_auth(username, Some(password));
        }
        if let Some(etag) = etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let response = crate::redirects::send(request).await?;
        let answered = format!("the server answered {}", response.status());
        match response.status() {
            StatusCode::OK => Ok(response),
            StatusCode::NOT_MODIFIED if etag.is_some() => Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let hint = match self.login {
                    Some(_) if !is_trusted => "; it gets the login only with passCredentials",
                    _ => "",
                };
                Err(SourceError::authentication(answered + hint))
            }
            _ => Err(SourceError::remote(answered)),
        }
    }
}

impl Charts {
    /// Downloads the index unless the server says that `known` is current, and parses it unless
    /// someone holds an equal one.
    pub async fn fetch_index(
        &self,
        repository: &Repository,
        known: Option<&IndexFile>,
    ) -> Result<IndexFile, SourceError> {
        let (store, owner) = (&self.0.store, repository.key(&[]));
        let url = repository.resolve("index.yaml")?;
        let etag = known.and_then(|known| known.etag.as_ref());
        let etag = etag.filter(|(of, _)| *of == owner).map(|(_, etag)| etag);
        let download = within(repository.access.timeout, async {
            let response = repository.get(&url, etag).await?;
            if let Some(known) = known.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
                return Ok((known.content.clone(), known.etag.clone()));
            }
            let etag = response
                .headers()
                .get(ETAG)
                .map(|etag| (owner, etag.clone()));
            Ok((
                store.download(response, store.limits().file_bytes).await?,
                etag,
            ))
        });
        let (content, etag) = download
            .await
            .map_err(|e| e.context(redact(url.as_str())))?;
        let index = match known.filter(|known| known.content.sha256() == content.sha256()) {
            Some(known) => known.index.clone(),
            None => self.parse_index(content.clone()).await,
        };
        Ok(IndexFile {
            content,
            index,
            etag,
        })
    }

    async fn parse_index(&self, content: Blob) -> Result<Held<Index>, ChartError> {
        let key = content.sha256();
        let parse = self.heavy(move |_| {
            let index = Index::read(|| content.reader(), content.size());
            let index = index.map_err(|error| Stage::Pull.error(error))?;
            let (bytes, kept) = (content.size(), index.bytes());
            tracing::debug!(bytes, kept, "parsed an index");
            Ok(index)
        });
        self.0.indexes.get(key, parse).await
    }

    /// `reference` is a URL from the index.
    pub(super) async fn download(
        &self,
        repository: &Repository,
        reference: &str,
    ) -> Result<Blob, SourceError> {
        let (store, url) = (&self.0.store, repository.resolve(reference)?);
        let download = within(repository.access.timeout, async {
            let response = repository.get(&url, None).await?;
            store.download(response, store.limits().file_bytes).await
        });
        download.await.map_err(|e| e.context(redact(url.as_str())))
    }
}

impl IndexFile {
    /// Makes the next fetch download it again, whatever the server believes.
    pub fn distrust(&mut self) {
        self.etag = None;
    }
}
