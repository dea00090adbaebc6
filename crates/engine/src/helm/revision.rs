//! Reads one revision of a release out of its Secret, and changes its status there.
//!
//! The record is JSON, gzipped and in base64. No error quotes it: it holds values and Secrets.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use manifest::yaml::load_json_leniently;
use manifest::{GroupKind, Object, ObjectId};
use render::helm::{Values, hook_events};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use super::{Snapshot, TestRun};
use crate::desired::secret_values;
use crate::marks::Marks;

const MAX_BYTES: u64 = 128 << 20;
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// The annotations by which Helm knows its objects.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

pub struct Revision {
    facts: Snapshot,
    /// Has taken in all that the digest covers but its end.
    digest: Sha256,
    pub by_rollback: bool,
    pub server_side: bool,
    /// The values as JSON text.
    pub config: Box<str>,
    /// The objects of the manifest, and then the hooks.
    pub entries: Vec<Entry>,
    pub tests: BTreeMap<String, TestRun>,
    /// The owner labels of the manifest. `None` if that is empty.
    pub marks: Option<Marks>,
    /// The values of its Secrets, to be masked in what Helm says.
    pub secrets: Vec<String>,
}

/// One object or hook of a release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// As the manifest states it, until the server has told us the kind's scope.
    pub id: ObjectId,
    pub version: Arc<str>,
    /// Empty unless it is a hook.
    pub events: Vec<String>,
    /// Helm is told never to delete it.
    pub kept: bool,
}

impl Entry {
    pub fn of(object: &Value) -> Option<Self> {
        let policy = object["metadata"]["annotations"][RESOURCE_POLICY].as_str();
        Some(Self {
            id: ObjectId::of(object)?,
            version: GroupKind::with_version(object["apiVersion"].as_str()?, "")
                .1
                .into(),
            events: hook_events(object),
            kept: policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep")),
        })
    }

    /// `when` is `pre` or `post`.
    pub fn runs_at(&self, when: &str, action: super::Action) -> bool {
        self.events.contains(&format!("{when}-{action}"))
    }

    pub fn is_hook(&self) -> bool {
        !self.events.is_empty()
    }
}

#[derive(Deserialize)]
struct Stored<'a> {
    name: String,
    #[serde(default)]
    namespace: String,
    version: u32,
    #[serde(borrow)]
    info: &'a RawValue,
    #[serde(borrow)]
    chart: StoredChart<'a>,
    #[serde(borrow)]
    config: Option<&'a RawValue>,
    #[serde(borrow)]
    manifest: Option<&'a RawValue>,
    #[serde(borrow)]
    hooks: Option<Vec<&'a RawValue>>,
    apply_method: Option<String>,
}

#[derive(Deserialize)]
struct StoredChart<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
}

impl Revision {
    /// `payload` is the Secret's `data.release`. Also returns the objects of the manifest.
    pub fn decode(payload: &str, mark_prefix: &str) -> Result<(Self, Vec<Object>), String> {
        let json = unwrap(payload)?;
        let stored: Stored<'_> = serde_json::from_slice(&json).map_err(|_| malformed())?;
        let (info, chart) = (parse(stored.info), parse(stored.chart.metadata));
        let config = stored.config.map_or(Value::Null, parse);
        let manifest = stored.manifest.map_or(Value::Null, parse);
        let objects = objects_in(
            manifest.as_str().unwrap_or_default(),
            "the release's manifest",
        )?;
        let mut entries: Vec<Entry> = objects.iter().filter_map(|o| Entry::of(&o.value)).collect();
        let mut secrets: Vec<String> = objects
            .iter()
            .flat_map(|o| secret_values(&o.value))
            .collect();
        let (mut tests, mut other_hooks) = (BTreeMap::new(), Vec::new());
        for raw in stored.hooks.iter().flatten() {
            let hook = parse(raw);
            let objects = objects_in(hook["manifest"].as_str().unwrap_or_default(), "a hook")?;
            secrets.extend(objects.iter().flat_map(|o| secret_values(&o.value)));
            entries.extend(
                objects
                    .iter()
                    .filter_map(|o| Entry::of(&o.value))
                    .filter(Entry::is_hook),
            );
            if hook["events"]
                .as_array()
                .is_some_and(|events| events.contains(&"test".into()))
            {
                tests.insert(
                    text(&hook["name"]).unwrap_or_default(),
                    test_run(&hook["last_run"]),
                );
            } else {
                other_hooks.push(raw.get());
            }
        }
        let facts = Snapshot {
            name: stored.name.clone(),
            namespace: stored.namespace.clone(),
            version: stored.version,
            status: text(&info["status"]).unwrap_or_default(),
            chart_name: text(&chart["name"]).unwrap_or_default(),
            chart_version: text(&chart["version"]).unwrap_or_default(),
            app_version: text(&chart["appVersion"]),
            config_digest: Values::digest_of(&config),
            first_deployed: time(&info["first_deployed"]).unwrap_or_else(epoch),
            last_deployed: time(&info["last_deployed"]).unwrap_or_else(epoch),
            deleted: time(&info["deleted"]),
            ..Snapshot::default()
        };
        let revision = Self {
            digest: begin_digest(&stored, &other_hooks),
            by_rollback: text(&info["description"])
                .is_some_and(|text| text.starts_with("Rollback")),
            server_side: stored.apply_method.as_deref() == Some("ssa"),
            config: stored.config.map_or("null", RawValue::get).into(),
            marks: objects
                .first()
                .map(|first| Marks::of(&first.value, &[mark_prefix])),
            facts,
            entries,
            tests,
            secrets,
        };
        Ok((revision, objects))
    }

    /// All but the digest, and what only the unit knows.
    pub fn facts(&self) -> &Snapshot {
        &self.facts
    }

    pub fn snapshot(&self, oci_digest: Option<String>) -> Snapshot {
        let mut digest = self.digest.clone();
        if let Some(oci_digest) = &oci_digest {
            digest.update(format!(r#","ociDigest":{}"#, go_json(oci_digest)));
        }
        digest.update("}\n");
        let hex: String = digest
            .finalize()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Snapshot {
            digest: format!("sha256:{hex}"),
            oci_digest,
            ..self.facts.clone()
        }
    }
}

/// Flux's digest of a revision, so that either controller accepts what the other recorded. The
/// parts are spelled as Go stored them.
fn begin_digest(stored: &Stored<'_>, hooks: &[&str]) -> Sha256 {
    let hooks = match hooks {
        [] => "null".to_owned(),
        hooks => format!("[{}]", hooks.join(",")),
    };
    let mut digest = Sha256::new();
    for (opening, value) in [
        (r#"{"name":"#, &*go_json(&stored.name)),
        (r#","version":"#, &stored.version.to_string()),
        (r#","info":"#, stored.info.get()),
        (r#","chartMetadata":"#, stored.chart.metadata.get()),
        (r#","config":"#, stored.config.map_or("null", RawValue::get)),
        (
            r#","manifest":"#,
            stored.manifest.map_or(r#""""#, RawValue::get),
        ),
        (r#","hooks":"#, &hooks),
        (r#","namespace":"#, &go_json(&stored.namespace)),
    ] {
        digest.update(opening);
        digest.update(value);
    }
    digest
}

/// JSON as Go writes it, which is safe inside HTML.
pub fn go_json(value: &impl serde::Serialize) -> String {
    manifest::go_json::escape_html(&serde_json::to_string(value).unwrap_or_default())
}

/// Returns the payload with another status.
pub fn restate(payload: &str, status: &str, description: Option<&str>) -> Result<String, String> {
    let json = unwrap(payload)?;
    let mut fields: BTreeMap<String, Box<RawValue>> =
        serde_json::from_slice(&json).map_err(|_| malformed())?;
    let raw = fields.get_mut("info").ok_or_else(malformed)?;
    let mut info = parse(raw);
    let known = info.as_object_mut().ok_or_else(malformed)?;
    known.insert("status".into(), status.into());
    known.extend(description.map(|text| ("description".into(), text.into())));
    *raw = RawValue::from_string(go_json(&info)).map_err(|_| malformed())?;
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    let json = serde_json::to_vec(&fields).map_err(|_| malformed())?;
    let packed = packer.write_all(&json).and_then(|()| packer.finish());
    Ok(BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed.map_err(|_| malformed())?)))
}

fn unwrap(payload: &str) -> Result<Vec<u8>, String> {
    let bytes = BASE64_STANDARD
        .decode(payload)
        .and_then(|inner| BASE64_STANDARD.decode(inner));
    let bytes = bytes.map_err(|_| malformed())?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    let mut json = Vec::new();
    match GzDecoder::new(&*bytes)
        .take(MAX_BYTES + 1)
        .read_to_end(&mut json)
    {
        Ok(size) if size as u64 <= MAX_BYTES => Ok(json),
        Ok(_) => Err(format!("it unpacks to more than {} MiB", MAX_BYTES >> 20)),
        Err(_) => Err(malformed()),
    }
}

fn malformed() -> String {
    "it is not a record that Helm wrote".to_owned()
}

fn parse(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

/// Lists are replaced by their items, as Helm does when it applies them.
fn objects_in(manifest: &str, name: &str) -> Result<Vec<Object>, String> {
    let documents = load_json_leniently(manifest.as_bytes(), name);
    (documents.and_then(render::helm::flatten)).map_err(|error| error.to_string())
}

fn text(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|text| !text.is_empty())
        .map(str::to_owned)
}

fn time(value: &Value) -> Option<String> {
    let time: jiff::Timestamp = value.as_str()?.parse().ok()?;
    (time.as_second() > 0).then(|| format!("{time:.0}"))
}

fn epoch() -> String {
    jiff::Timestamp::UNIX_EPOCH.to_string()
}

fn test_run(run: &Value) -> TestRun {
    TestRun {
        last_started: time(&run["started_at"]),
        last_completed: time(&run["completed_at"]),
        phase: text(&run["phase"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"{"name":"web","info":{"last_deployed":"2030-01-01T01:00:00.5+01:00","description":"a\u003cb","status":"pending-install"},"chart":{"metadata":{"name":"c","version":"1.0.0"},"templates":[]},"config":{"a":1},"manifest":"apiVersion: v1\nkind: Service\nmetadata: {name: s, name: s}\n","hooks":[{"name":"t","manifest":"{apiVersion: v1, kind: Pod, metadata: {name: t, annotations: {helm.sh/hook: test}}}","events":["test"],"last_run":{"phase":""}}],"version":2,"namespace":"shop"}"#;

    fn payload(json: &str) -> String {
        BASE64_STANDARD.encode(BASE64_STANDARD.encode(json))
    }

    #[test]
    fn a_revision_keeps_all_but_its_status_when_restated() {
        let restated = restate(&payload(STORED), "failed", None).unwrap();
        let want = payload(&STORED.replace("pending-install", "failed"));
        let [got, want] = [restated, want].map(|payload| Revision::decode(&payload, "").unwrap().0);
        assert_eq!(got.snapshot(None), want.snapshot(None));
        assert_eq!(
            (&*got.facts.status, &*got.facts.last_deployed),
            ("failed", "2030-01-01T00:00:00Z")
        );
        let names: Vec<_> = got
            .entries
            .iter()
            .map(|e| (&*e.id.name, e.is_hook()))
            .collect();
        assert_eq!(names, [("s", false), ("t", true)]);
        assert_eq!(got.tests["t"], TestRun::default());
    }

    #[test]
    fn a_damaged_record_is_refused_and_not_quoted() {
        for bad in [
            "hidden!".to_owned(),
            payload("\"hidden\""),
            payload(&STORED[..200]),
        ] {
            assert_eq!(Revision::decode(&bad, "").err(), Some(malformed()));
            assert_eq!(restate(&bad, "failed", None), Err(malformed()));
        }
    }
}
