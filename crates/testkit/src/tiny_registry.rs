//! A registry that only serves, for tests that must run where `docker-registry` is not installed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::digest;
use crate::http::{Response, Server};

/// Plain HTTP, and open to all.
pub struct TinyRegistry {
    server: Server,
    /// By the path after `/v2/`.
    documents: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
}

impl TinyRegistry {
    pub fn start() -> Self {
        let documents = Arc::new(Mutex::new(BTreeMap::<String, Vec<u8>>::new()));
        let served = documents.clone();
        let server = Server::plain(move |request| {
            let served = served.lock().expect("no panic");
            let path = request.target.trim_start_matches("/v2/");
            if let Some((name, _)) = path.split_once("/tags/list") {
                let prefix = format!("{name}/manifests/");
                let names = served.keys().filter_map(|path| path.strip_prefix(&prefix));
                let tags: Vec<_> = names.filter(|name| !name.contains(':')).collect();
                return Response::new(200, json!({"tags": tags}).to_string());
            }
            match served.get(path) {
                Some(bytes) => Response::new(200, bytes.clone())
                    .header("Docker-Content-Digest", &digest(bytes)),
                None => Response::new(404, ""),
            }
        });
        Self { server, documents }
    }

    /// `oci://HOST/name`.
    pub fn url(&self, name: &str) -> String {
        format!("oci://{}/{name}", self.server.address())
    }

    /// Serves a manifest with one layer, and returns its digest.
    pub fn push(&self, name: &str, tag: &str, media_type: &str, layer: &[u8]) -> String {
        self.push_annotated(name, tag, media_type, layer, &json!({}))
    }

    pub fn push_annotated(
        &self,
        name: &str,
        tag: &str,
        media_type: &str,
        layer: &[u8],
        annotations: &Value,
    ) -> String {
        let described =
            json!({"mediaType": media_type, "digest": digest(layer), "size": layer.len()});
        let manifest =
            json!({"schemaVersion": 2, "layers": [described], "annotations": annotations});
        let manifest = manifest.to_string();
        let id = digest(manifest.as_bytes());
        self.put(name, &format!("blobs/{}", digest(layer)), layer);
        self.put(name, &format!("manifests/{id}"), manifest.as_bytes());
        self.put(name, &format!("manifests/{tag}"), manifest.as_bytes());
        id
    }

    /// Answers the referrers API, which `docker-registry` lacks.
    pub fn refer(&self, name: &str, subject: &str, referrers: &[&str]) {
        let described = referrers.iter().map(|id| json!({"digest": id, "size": 1}));
        let index = json!({"schemaVersion": 2, "manifests": Value::from_iter(described)});
        self.put(
            name,
            &format!("referrers/{subject}"),
            index.to_string().as_bytes(),
        );
    }

    fn put(&self, name: &str, path: &str, bytes: &[u8]) {
        let mut documents = self.documents.lock().expect("no panic");
        documents.insert(format!("{name}/{path}"), bytes.to_vec());
    }
}
