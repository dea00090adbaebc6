//! The real `docker-registry`, which must be on `PATH`. Name the tests that use it `e2e_*`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use tempfile::TempDir;

use crate::Certificates;
use crate::daemon::{Daemon, demand, free_ports};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
const BYTES: &str = "application/octet-stream";
/// Of [`Registry::PASSWORD`].
const BCRYPT: &str = "$2y$04$abcdefghijklmnopqrstuuobFaEJANklW4I6zZpcLRbXjrME4Qa2m";

#[derive(Clone, Copy, Default)]
pub struct RegistryOptions {
    /// Wants [`Registry::USERNAME`] and [`Registry::PASSWORD`].
    pub password: bool,
    /// Speaks HTTPS, with [`Registry::certificates`].
    pub tls: bool,
    /// With `tls`, wants the client certificate.
    pub client_certificate: bool,
}

/// Two servers share one storage: the one under test, and an open one that takes the pushes.
pub struct Registry {
    front: (Daemon, u16),
    back: (Daemon, u16),
    pub certificates: Certificates,
    _directory: TempDir,
}

impl Registry {
    pub const USERNAME: &str = "robot";
    pub const PASSWORD: &str = "test-password";
    pub const FLUX_LAYER: &str = "application/vnd.cncf.flux.content.v1.tar+gzip";
    pub const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

    /// Plain HTTP, and open to all.
    pub fn start() -> Self {
        Self::start_with(RegistryOptions::default())
    }

    pub fn start_with(options: RegistryOptions) -> Self {
        let directory = TempDir::new().expect("a temporary directory");
        let certificates = Certificates::generate();
        let file = |name: &str, content: &str| {
            let path = directory.path().join(name);
            std::fs::write(&path, content).expect("a writable directory");
            path
        };
        let mut guarded = json!({});
        if options.password {
            let path = file("htpasswd", &format!("{}:{BCRYPT}\n", Self::USERNAME));
            guarded["auth"] = json!({"htpasswd": {"realm": "tests", "path": path}});
        }
        if options.tls {
            guarded["http"]["tls"] = json!({
                "certificate": file("tls.crt", &certificates.server),
                "key": file("tls.key", &certificates.server_key),
            });
        }
        if options.client_certificate {
            guarded["http"]["tls"]["clientcas"] = json!([file("ca.crt", &certificates.ca)]);
        }
        Self {
            front: serve(directory.path(), "front", guarded),
            back: serve(directory.path(), "back", json!({})),
            certificates,
            _directory: directory,
        }
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.front.1)
    }

    /// The same content over plain HTTP with no login, for a program that pushes.
    pub fn open_host(&self) -> String {
        format!("127.0.0.1:{}", self.back.1)
    }

    /// `oci://HOST/name`.
    pub fn url(&self, name: &str) -> String {
        format!("oci://{}/{name}", self.host())
    }

    /// The content of a pull Secret's `.dockerconfigjson`.
    pub fn docker_config(&self, password: &str) -> String {
        let login = json!({"username": Self::USERNAME, "password": password});
        json!({"auths": {self.host(): login}}).to_string()
    }

    /// What `host` has been asked so far, as `METHOD TARGET`. A line is logged just after its answer.
    pub fn requests(&self) -> Vec<String> {
        let log = self.front.0.log();
        let lines = log.lines().filter(|line| line.starts_with("127.0.0.1 "));
        let requests = lines.filter_map(|line| line.split('"').nth(1)?.rsplit_once(' '));
        requests.map(|(request, _)| request.to_owned()).collect()
    }

    /// Pushes files as `flux push artifact` does, and returns the manifest's digest.
    pub fn push_files(&self, name: &str, tag: &str, files: &[(&str, &str)]) -> String {
        self.push(name, tag, &[(Self::FLUX_LAYER, &tar_gz(files))], &[])
    }

    /// Pushes a chart's `.tgz` as `helm push` does, and returns the manifest's digest.
    /// The last part of `name` is the chart's.
    pub fn push_chart(&self, name: &str, version: &str, archive: &[u8]) -> String {
        let chart = name.rsplit('/').next();
        let config = json!({"apiVersion": "v2", "name": chart, "version": version}).to_string();
        let manifest = json!({
            "schemaVersion": 2,
            "config": self.upload(name, "application/vnd.cncf.helm.config.v1+json", config.as_bytes()),
            "layers": [self.upload(name, Self::CHART_LAYER, archive)],
            "annotations": {
                "org.opencontainers.image.title": chart,
                "org.opencontainers.image.version": version,
            },
        });
        self.put_manifest(name, &version.replace('+', "_"), &manifest)
    }

    /// Pushes layers, each with its media type, and returns the manifest's digest.
    pub fn push(
        &self,
        name: &str,
        tag: &str,
        layers: &[(&str, &[u8])],
        annotations: &[(&str, &str)],
    ) -> String {
        let layers = (layers.iter()).map(|(type_, content)| self.upload(name, type_, content));
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": self.upload(name, "application/vnd.cncf.flux.config.v1+json", b"{}"),
            "layers": Vec::from_iter(layers),
            "annotations": BTreeMap::from_iter(annotations.iter().copied()),
        });
        self.put_manifest(name, tag, &manifest)
    }

    pub fn tags(&self, name: &str) -> Vec<String> {
        let list: Value = serde_json::from_str(&self.get(name, "tags/list")).expect("JSON");
        serde_json::from_value(list["tags"].clone()).expect("a list of tags")
    }

    /// Points the tag `to` at the manifest or index with the tag or digest `from`.
    pub fn retag(&self, name: &str, from: &str, to: &str) {
        let text = self.get(name, &format!("manifests/{from}"));
        let type_ = if text.contains("\"manifests\"") {
            INDEX_TYPE
        } else {
            MANIFEST_TYPE
        };
        demand(
            self.back.1,
            &format!("PUT /v2/{name}/manifests/{to}"),
            type_,
            text.as_bytes(),
        );
    }

    fn get(&self, name: &str, path: &str) -> String {
        let types = format!("{MANIFEST_TYPE}, {INDEX_TYPE}");
        let answer = demand(self.back.1, &format!("GET /v2/{name}/{path}"), &types, b"");
        String::from_utf8(answer.body).expect("text")
    }

    fn put_manifest(&self, name: &str, tag: &str, manifest: &Value) -> String {
        let (line, text) = (
            format!("PUT /v2/{name}/manifests/{tag}"),
            manifest.to_string(),
        );
        demand(self.back.1, &line, MANIFEST_TYPE, text.as_bytes());
        digest(text.as_bytes())
    }

    /// Returns the descriptor.
    fn upload(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        let opened = demand(
            self.back.1,
            &format!("POST /v2/{name}/blobs/uploads/"),
            BYTES,
            b"",
        );
        let location = opened.headers.iter().find(|(name, _)| name == "Location");
        let (location, digest) = (&location.expect("a place to upload to").1, digest(content));
        demand(
            self.back.1,
            &format!("PUT {location}&digest={digest}"),
            BYTES,
            content,
        );
        json!({"mediaType": media_type, "digest": digest, "size": content.len()})
    }
}

fn serve(directory: &Path, role: &str, mut config: Value) -> (Daemon, u16) {
    config["version"] = json!(0.1);
    config["storage"] = json!({"filesystem": {"rootdirectory": directory.join("storage")}});
    let path = directory.join(format!("{role}.yml"));
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = std::env::split_paths(&search_path).map(|place| place.join("docker-registry"));
    let program = (places.find(|program| program.is_file()))
        .expect("docker-registry is not on PATH; install the package of that name");
    for _ in 0..5 {
        let [port] = free_ports();
        config["http"]["addr"] = format!("127.0.0.1:{port}").into();
        std::fs::write(&path, config.to_string()).expect("a writable directory");
        let log = path.with_extension("log");
        let mut daemon = Daemon::start(Command::new(&program).arg("serve").arg(&path), &log);
        if daemon.until(|daemon| daemon.log().contains("listening on")) {
            return (daemon, port);
        }
    }
    panic!("docker-registry does not start");
}

/// `sha256:<hex>`.
pub fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

/// The same files always give the same bytes.
pub fn tar_gz(files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        let appended = tar.append_data(&mut header, path, content.as_bytes());
        appended.expect("a relative path");
    }
    let packed = tar.into_inner().and_then(GzEncoder::finish);
    packed.expect("writing to memory")
}
