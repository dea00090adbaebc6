//! An admission webhook on loopback, for one namespace.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use testkit::http::{Response, Server, serve};

use super::World;
use super::manifests::{object, with};

pub struct Webhook {
    server: Server,
    certificate: String,
    down: Arc<AtomicBool>,
    called: Arc<AtomicBool>,
}

impl Webhook {
    /// `review` gets the object, and gives a JSON patch or a reason to deny it.
    pub fn start(review: fn(&Value) -> Result<Value, &'static str>) -> Self {
        let (config, certificate) = self_signed();
        let down = Arc::new(AtomicBool::new(false));
        let called = Arc::new(AtomicBool::new(false));
        let (is_down, was_called) = (down.clone(), called.clone());
        let server = Server::for_connections(move |stream| {
            was_called.store(true, Ordering::SeqCst);
            if !is_down.load(Ordering::SeqCst) {
                let tls = rustls::StreamOwned::new(
                    rustls::ServerConnection::new(config.clone()).unwrap(),
                    stream,
                );
                let _ = serve(tls, |request| answer(&request.body, review));
            }
        });
        Self {
            server,
            certificate,
            down,
            called,
        }
    }

    /// While it is down, it hangs up on each new connection.
    pub fn set_down(&self, down: bool) {
        self.down.store(down, Ordering::SeqCst);
    }

    /// Registers it for managed objects of the probe's kind, and waits until the server calls it.
    pub async fn install(&self, world: &World, kind: &str, probe: Value) {
        let resource = format!("{}s", probe["kind"].as_str().unwrap().to_lowercase());
        world
            .kube
            .apply("test", &self.configuration(kind, world.name, &resource))
            .await;
        let probe = with(
            probe,
            json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "probe"}}}),
        );
        let started = std::time::Instant::now();
        while !self.called.load(Ordering::SeqCst) {
            assert!(
                started.elapsed() < super::DEADLINE,
                "the webhook is never called"
            );
            let _ = world
                .kube
                .try_apply("test", &probe, engine::cluster::Patch::DryRun)
                .await;
        }
    }

    pub fn configuration(&self, kind: &str, namespace: &str, resource: &str) -> Value {
        let webhook = json!({
            "name": "webhook.test.example",
            "clientConfig": {
                "url": format!("https://{}/", self.server.address()),
                "caBundle": BASE64_STANDARD.encode(&self.certificate),
            },
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "objectSelector": {"matchExpressions": [{"key": "kustomize.toolkit.fluxcd.io/name", "operator": "Exists"}]},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        });
        object(kind, namespace, json!({"webhooks": [webhook]}))
    }
}

/// A server's settings for loopback, and its certificate.
pub fn self_signed() -> (Arc<rustls::ServerConfig>, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key);
    (Arc::new(config.unwrap()), identity.cert.pem())
}

fn answer(body: &[u8], review: fn(&Value) -> Result<Value, &'static str>) -> Response {
    let request = serde_json::from_slice::<Value>(body).unwrap()["request"].take();
    let verdict = match review(&request["object"]) {
        Ok(Value::Null) => json!({"allowed": true}),
        Ok(patch) => {
            json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
        }
        Err(reason) => json!({"allowed": false, "status": {"message": reason}}),
    };
    let response = with(json!({"uid": request["uid"]}), verdict);
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Response::new(200, review.to_string()).header("Content-Type", "application/json")
}
