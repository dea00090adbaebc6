//! Helm's release Secrets: what is compared of them, and how to leave one as a killed Helm would.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Map, Value, json};

use super::snapshot::{items, remove, text};
use crate::rig::parse_yaml;

pub fn is_release(object: &Value) -> bool {
    object["type"] == "helm.sh/release.v1"
}

/// Helm encodes the release once, and the API a second time.
fn decode(secret: &Value) -> Result<Value> {
    let stored = BASE64_STANDARD.decode(text(&secret["data"]["release"]))?;
    let packed = BASE64_STANDARD.decode(stored)?;
    Ok(serde_json::from_reader(GzDecoder::new(&packed[..]))?)
}

/// A merge patch that gives the release in this Secret another status.
pub fn with_status(secret: &Value, status: &str) -> Result<Value> {
    let mut release = decode(secret)?;
    release["info"]["status"] = status.into();
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(release.to_string().as_bytes())?;
    let stored = BASE64_STANDARD.encode(packer.finish()?);
    Ok(json!({
        "metadata": {"labels": {"status": status}},
        "data": {"release": BASE64_STANDARD.encode(stored)},
    }))
}

/// Manifests count as objects, so that their order and layout do not.
pub fn view(secret: &Value) -> Result<Value> {
    let release = decode(secret)?;
    let mut labels = secret["metadata"]["labels"].clone();
    remove(&mut labels, &["createdAt", "modifiedAt"]);
    let mut hooks = Map::new();
    for hook in items(&release["hooks"]) {
        for (id, object) in objects(&hook["manifest"])? {
            let phase = &hook["last_run"]["phase"];
            hooks.insert(id, json!({"object": object, "phase": phase}));
        }
    }
    let chart = &release["chart"];
    Ok(json!({
        "labels": labels,
        "namespace": release["namespace"],
        "status": release["info"]["status"],
        "applyMethod": release["apply_method"],
        "chart": {"metadata": chart["metadata"], "values": chart["values"]},
        "config": release["config"].as_object().cloned().unwrap_or_default(),
        "manifest": objects(&release["manifest"])?,
        "hooks": hooks,
    }))
}

fn objects(manifest: &Value) -> Result<Map<String, Value>> {
    let documents = parse_yaml(text(manifest).as_bytes(), "a release's manifest")?;
    let objects = documents.into_iter().filter(Value::is_object);
    let id = |it: &Value| format!("{}/{}", text(&it["kind"]), text(&it["metadata"]["name"]));
    Ok(objects.map(|object| (id(&object), object)).collect())
}
