//! Puts the CRDs, the first source and the first unit into the cluster.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use api::annotations::DEFAULT_NAMESPACE;
use api::flux::names::{KUSTOMIZE_GROUP, OWNER_NAME, SOURCE_GROUP};
use api::own::approval::{self, ADMISSION_GROUP, POLICY};
use engine::cluster::{Api, Patch};
use engine::health::{self, Health};
use serde_json::{Value, json};

use super::{Origin, ROOT, argo};

const FIELD_MANAGER: &str = "hawser-up";
/// On the first source and unit: which repository and path `up` made them for.
pub(super) const MADE_FOR: &str = "hawser.dev/up";
const CRD_DEADLINE: Duration = Duration::from_secs(60);

/// A cluster that is not `ours` keeps its CRDs, and is refused if something else feeds it.
/// Returns whether it starts from Argo CD's resources, in `argo_namespace`.
pub async fn install(
    client: &kube::Client,
    origin: &Origin,
    ours: bool,
    argo_namespace: &str,
) -> Result<bool> {
    let api = Api::new(client.clone());
    let path = |group, plural| format!("/apis/{group}/v1/namespaces/{ROOT}/{plural}/{ROOT}");
    let (source_path, unit_path) = (
        path(SOURCE_GROUP, "gitrepositories"),
        path(KUSTOMIZE_GROUP, "kustomizations"),
    );
    if !ours {
        refuse_if_in_use(&api, origin, [&source_path, &unit_path]).await?;
    }
    // A cluster that was started the other way stays so, or two roots would share the objects.
    let is_flux_s = api.get(&unit_path).await?.is_some();
    let roots = origin.roots.as_ref().filter(|_| !is_flux_s);
    if !ours && roots.is_some() {
        argo::refuse_if_in_use(&api, origin).await?;
    }
    install_crds(&api, ours).await?;
    let plurals = [
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ];
    for (plural, object) in plurals.into_iter().zip(approval::policy()) {
        let path = format!("/apis/{ADMISSION_GROUP}/v1/{plural}/{POLICY}");
        if ours || api.get(&path).await?.is_none() {
            apply(&api, &path, &object).await?;
        }
    }

    if let Some(roots) = roots {
        argo::install(&api, origin, roots, argo_namespace).await?;
        return Ok(true);
    }
    ensure_namespace(&api, ROOT).await?;
    let object = |group: &str, kind: &str, spec: Value| {
        let annotations = json!({MADE_FOR: origin.fingerprint()});
        let metadata = json!({"name": ROOT, "namespace": ROOT, "annotations": annotations});
        json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata, "spec": spec})
    };
    apply(
        &api,
        &source_path,
        &object(SOURCE_GROUP, "GitRepository", origin.source_spec()),
    )
    .await?;

    let spec = json!({
        "sourceRef": {"kind": "GitRepository", "name": ROOT},
        "path": format!("./{}", origin.path),
        "interval": "10m",
        "timeout": "2m",
        "prune": true,
        "wait": true,
    });
    let mut unit = object(KUSTOMIZE_GROUP, "Kustomization", spec);
    unit["metadata"]["annotations"][DEFAULT_NAMESPACE] = "default".into();
    // Once the repository defines the unit itself, its spec is the repository's.
    let metadata = api.get(&unit_path).await?.unwrap_or_default()["metadata"].take();
    if metadata["labels"][OWNER_NAME].is_null()
        || metadata["annotations"][MADE_FOR] != origin.fingerprint()
    {
        apply(&api, &unit_path, &unit).await?;
    }
    Ok(false)
}

pub(super) async fn ensure_namespace(api: &Api, name: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/{name}");
    if api.get(&path).await?.is_none() {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        apply(api, &path, &namespace).await?;
    }
    Ok(())
}

/// Replacing a real cluster's root would prune everything that it delivers.
async fn refuse_if_in_use(api: &Api, origin: &Origin, roots: [&str; 2]) -> Result<()> {
    let mut made_by_us = false;
    for path in roots {
        let Some(object) = api.get(path).await.context("cannot reach the cluster")? else {
            continue;
        };
        made_by_us = object["metadata"]["annotations"][MADE_FOR] == origin.fingerprint();
        if !made_by_us {
            bail!(
                "{ROOT}/{ROOT} in this cluster already follows another repository or path; \
                 use `hawser controller` to serve it, or leave out --context"
            );
        }
    }
    let units = api
        .get(&format!(
            "/apis/{KUSTOMIZE_GROUP}/v1/kustomizations?limit=1"
        ))
        .await?;
    if !made_by_us && units.is_some_and(|list| !list["items"][0].is_null()) {
        bail!(
            "this cluster already has Kustomizations, and `up` would reconcile them too; \
             use `hawser controller` to serve them, or leave out --context"
        );
    }
    Ok(())
}

async fn install_crds(api: &Api, replace: bool) -> Result<()> {
    let mut paths = Vec::new();
    for crd in api::crds() {
        let name = crd.metadata.name.as_deref().unwrap_or_default();
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
        if replace || api.get(&path).await?.is_none() {
            apply(api, &path, &serde_json::to_value(&crd)?).await?;
        }
        paths.push(path);
    }
    let established = async {
        for path in &paths {
            while api
                .get(path)
                .await?
                .is_none_or(|crd| health::assess(&crd) != Health::Ready)
            {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
        Ok(())
    };
    tokio::time::timeout(CRD_DEADLINE, established)
        .await
        .context("the CRDs were not established")?
}

pub(super) async fn apply(api: &Api, path: &str, object: &Value) -> Result<()> {
    let applied = api
        .patch(
            path,
            Patch::Apply,
            FIELD_MANAGER,
            object.to_string().into_bytes(),
        )
        .await;
    applied
        .map(drop)
        .with_context(|| format!("cannot apply {path}"))
}
