//! Serves Helm charts over HTTP or HTTPS, with an `index.yaml` as `helm repo index` writes it.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha2::{Digest as _, Sha256};

use crate::Certificates;
use crate::http::{Request, Response, Server, serve};

/// The files of a chart, by their paths below its directory.
#[derive(Clone, Debug)]
pub struct Chart {
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Chart {
    /// Holds only a `Chart.yaml`.
    pub fn new(name: &str, version: &str) -> Self {
        let files = BTreeMap::new();
        let text = format!("apiVersion: v2\nname: {name}\nversion: {version}\n");
        Self { files }.file("Chart.yaml", text)
    }

    /// Takes every file, whatever `.helmignore` says.
    pub fn from_directory(directory: impl AsRef<Path>) -> Self {
        let root = directory.as_ref();
        let (mut files, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                let entries = path.read_dir().expect("a readable directory");
                pending.extend(entries.map(|entry| entry.expect("an entry").path()));
            } else {
                let name = path.strip_prefix(root).expect("a path below the root");
                let content = std::fs::read(&path).expect("a readable file");
                files.insert(name.to_string_lossy().into_owned(), content);
            }
        }
        Self { files }
    }

    /// Adds or replaces a file.
    #[must_use]
    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.to_owned(), content.into());
        self
    }

    #[must_use]
    pub fn with_version(self, version: &str) -> Self {
        let text = self.metadata();
        let others = text.lines().filter(|line| !line.starts_with("version:"));
        let others: String = others.map(|line| format!("{line}\n")).collect();
        self.file("Chart.yaml", format!("{others}version: {version}\n"))
    }

    pub fn name(&self) -> String {
        self.field("name:")
    }

    pub fn version(&self) -> String {
        self.field("version:")
    }

    /// The `.tgz`. The same files always give the same bytes.
    pub fn archive(&self) -> Vec<u8> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        let name = self.name();
        for (path, content) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_mode(0o644);
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, format!("{name}/{path}"), &content[..])
                .expect("a path that fits a tar header");
        }
        let packed = tar.into_inner().and_then(GzEncoder::finish);
        packed.expect("writing to memory")
    }

    fn metadata(&self) -> String {
        String::from_utf8_lossy(&self.files["Chart.yaml"]).into_owned()
    }

    fn field(&self, key: &str) -> String {
        let text = self.metadata();
        let value = text.lines().find_map(|line| line.strip_prefix(key));
        let word = value.and_then(|value| value.split_whitespace().next());
        let word = word.unwrap_or_else(|| panic!("no {key} in Chart.yaml"));
        word.trim_matches(['"', '\'']).to_owned()
    }
}

/// Runs until its last clone is dropped.
#[derive(Clone)]
pub struct ChartRepository {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
    ca: Option<String>,
}

#[derive(Default)]
struct State {
    /// The digests, by name and version.
    charts: BTreeMap<String, BTreeMap<String, String>>,
    /// By path, the index too.
    files: BTreeMap<String, Arc<File>>,
    authorization: Option<String>,
    down: bool,
    without_etags: bool,
    requests: Vec<Request>,
    index_downloads: usize,
    chart_downloads: usize,
}

struct File {
    etag: String,
    content: Vec<u8>,
}

const INDEX: &str = "index.yaml";

impl ChartRepository {
    pub fn start() -> Self {
        let state = State::empty();
        let served = state.clone();
        Self {
            server: Arc::new(Server::start(move |request| respond(&served, request))),
            state,
            ca: None,
        }
    }

    /// Over HTTPS, with a certificate from a new authority: see [`Self::ca`].
    pub fn start_tls() -> Self {
        let (config, ca) = tls().expect("a certificate");
        let state = State::empty();
        let served = state.clone();
        let server = Server::for_connections(move |stream| {
            let session = rustls::ServerConnection::new(config.clone()).expect("a TLS session");
            let stream = rustls::StreamOwned::new(session, stream);
            let _ = serve(stream, |request| respond(&served, request));
        });
        Self {
            server: Arc::new(server),
            state,
            ca: Some(ca),
        }
    }

    /// With no `/` at the end.
    pub fn url(&self) -> String {
        let scheme = if self.ca.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.server.address())
    }

    /// The authority's certificate, as PEM.
    pub fn ca(&self) -> &str {
        self.ca.as_deref().expect("a repository from start_tls")
    }

    /// Serves the chart at `<name>-<version>.tgz`, and lists it in the index by that relative URL.
    pub fn add(&self, chart: &Chart) {
        self.add_archive(&chart.name(), &chart.version(), chart.archive());
    }

    pub fn add_archive(&self, name: &str, version: &str, archive: Vec<u8>) {
        let mut state = self.state.lock();
        let versions = state.charts.entry(name.to_owned()).or_default();
        versions.insert(version.to_owned(), sha256(&archive));
        state.put(&format!("{name}-{version}.tgz"), archive);
        state.write_index();
    }

    /// Serves any bytes at a path with no leading `/`. An `index.yaml` lasts until the next `add`.
    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.state.lock().put(path, content.into());
    }

    pub fn index(&self) -> String {
        String::from_utf8_lossy(&self.state.lock().files[INDEX].content).into_owned()
    }

    /// From now on, answers 401 without this login.
    pub fn require_password(&self, username: &str, password: &str) {
        let login = BASE64_STANDARD.encode(format!("{username}:{password}"));
        self.state.lock().authorization = Some(format!("Basic {login}"));
    }

    /// While it is down, the server answers 503.
    pub fn set_down(&self, down: bool) {
        self.state.lock().down = down;
    }

    /// From now on, sends the whole index to every request.
    pub fn omit_etags(&self) {
        self.state.lock().without_etags = true;
    }

    /// All requests so far, refused ones too.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    /// How often the index was sent. An answer of 304 does not count.
    pub fn index_downloads(&self) -> usize {
        self.state.lock().index_downloads
    }

    /// How often any other file was sent.
    pub fn chart_downloads(&self) -> usize {
        self.state.lock().chart_downloads
    }
}

impl State {
    fn empty() -> Arc<Mutex<Self>> {
        let mut state = Self::default();
        state.write_index();
        Arc::new(Mutex::new(state))
    }

    fn put(&mut self, path: &str, content: Vec<u8>) {
        let etag = format!("\"{}\"", sha256(&content));
        let file = Arc::new(File { etag, content });
        self.files.insert(path.to_owned(), file);
    }

    fn write_index(&mut self) {
        let mut index = String::from("apiVersion: v1\nentries:\n");
        for (name, versions) in &self.charts {
            let _ = writeln!(index, "  {name}:");
            for (version, digest) in versions {
                let _ = write!(
                    index,
                    "  - apiVersion: v2\n    created: \"2020-01-01T00:00:00Z\"\n    \
                     digest: \"{digest}\"\n    name: {name}\n    urls:\n    \
                     - {name}-{version}.tgz\n    version: \"{version}\"\n"
                );
            }
        }
        index.push_str("generated: \"2020-01-01T00:00:00Z\"\n");
        self.put(INDEX, index.into_bytes());
    }
}

fn respond(state: &Mutex<State>, request: &Request) -> Response {
    let mut state = state.lock();
    state.requests.push(request.clone());
    if state.down {
        return Response::new(503, "");
    }
    let required = state.authorization.as_deref();
    if required.is_some() && required != request.header("Authorization") {
        return Response::new(401, "").header("WWW-Authenticate", "Basic realm=\"charts\"");
    }
    let path = request.target.split('?').next().unwrap_or_default();
    let path = path.trim_start_matches('/');
    let Some(file) = state.files.get(path).cloned() else {
        return Response::new(404, "");
    };
    let etag = Some(&*file.etag).filter(|_| !state.without_etags);
    if etag.is_some() && etag == request.header("If-None-Match") {
        return Response::new(304, "");
    }
    state.index_downloads += usize::from(path == INDEX);
    state.chart_downloads += usize::from(path != INDEX);
    drop(state);
    let response = Response::new(200, file.content.clone());
    match etag {
        Some(etag) => response.header("ETag", etag),
        None => response,
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn tls() -> Result<(Arc<rustls::ServerConfig>, String), Box<dyn std::error::Error>> {
    let certificates = Certificates::generate();
    let certificate = CertificateDer::from_pem_slice(certificates.server.as_bytes())?;
    let key = PrivateKeyDer::from_pem_slice(certificates.server_key.as_bytes())?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    Ok((Arc::new(config), certificates.ca))
}
