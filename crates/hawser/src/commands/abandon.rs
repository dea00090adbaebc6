//! `hawser abandon`: lets a unit that cannot finish its deletion go, and lists what stays.

use anyhow::{Context, Result, bail, ensure};
use api::flux::names::{FINALIZER, HELM_GROUP};
use api::terraform::names::{DEPENDENCY_OF, TERRAFORM_FINALIZER, WORKSPACE_FINALIZER};
use manifest::ObjectId;
use serde_json::{Value, json};

use super::Exit;
use crate::objects::{Objects, OneObject, Role, Server, fetch_all, items, text};
use crate::output;
use crate::view::{Links, argo, one_line};

/// The controller may be writing the status all the while.
const MAX_TRIES: usize = 20;

#[derive(clap::Args)]
#[command(mut_arg("words", |words| words.value_name("UNIT").help("The NAME or KIND/NAME of a unit that is being deleted")))]
pub struct Args {
    #[command(flatten)]
    object: OneObject,
}

pub async fn run(args: Args) -> Result<Exit> {
    let (server, id, unit) = args.object.open().await?;
    ensure!(Role::of(&id.kind) == Some(Role::Unit), "{id} is not a unit");
    ensure!(
        !unit["metadata"]["deletionTimestamp"].is_null(),
        "{id} is not being deleted; delete it first, and abandon it only if that cannot finish"
    );
    let unit = release(&server, &id, unit).await?;
    let left = left_behind(&server, &id, &unit).await;
    let place = argo::other_cluster(&unit).map(|name| format!(" on the cluster {name}"));
    let place = one_line(&format!("Left behind{}:", place.unwrap_or_default()));
    output::note(match left.is_empty() {
        true => format!("{id} is abandoned. Nothing was left behind."),
        false => format!("{id} is abandoned. {place}"),
    });
    output::print(String::from_iter(left.iter().map(|it| one_line(it) + "\n")))?;
    let others = foreign_finalizers(&unit);
    if !others.is_empty() {
        let names = one_line(&others.join(", "));
        output::note(format_args!(
            "It still waits for the finalizers {names}, which are not hawser's."
        ));
    }
    Ok(Exit::ready_if(others.is_empty()))
}

/// Removes our finalizers, and returns the unit as it was just before.
async fn release(server: &Server, id: &ObjectId, mut unit: Value) -> Result<Value> {
    for _ in 0..MAX_TRIES {
        let patch = json!({"metadata": {"finalizers": foreign_finalizers(&unit)}});
        if server.merge_unless_changed(id, &unit, patch).await? {
            return Ok(unit);
        }
        let uid = unit["metadata"]["uid"].take();
        let again = server
            .get(id)
            .await?
            .filter(|it| it["metadata"]["uid"] == uid);
        unit = again.with_context(|| format!("{id} has finished its deletion meanwhile"))?;
    }
    bail!("{id} keeps changing; try again")
}

fn foreign_finalizers(unit: &Value) -> Vec<&str> {
    let is_ours = |name: &str| {
        let domain = name.split('/').next().unwrap_or_default();
        [FINALIZER, TERRAFORM_FINALIZER, WORKSPACE_FINALIZER].contains(&name)
            || name.starts_with(DEPENDENCY_OF)
            || domain == api::own::GROUP
            || api::argo::names::is_own_finalizer(name)
    };
    let names = items(&unit["metadata"]["finalizers"]).map(text);
    names.filter(|name| !is_ours(name)).collect()
}

/// Another cluster is not asked, since that it does not answer is the usual reason to be here.
async fn left_behind(server: &Server, id: &ObjectId, unit: &Value) -> Vec<String> {
    let links = Links::of(id, unit);
    let mut ids = links.managed;
    ids.retain(|object| links.remote || object != id);
    if !links.remote {
        let fetched = fetch_all(server, ids).await.into_iter();
        let present = fetched.filter(|it| !matches!(it.object, Ok(None)));
        ids = present.map(|it| it.id).collect();
    }
    let objects = ids.iter().map(ObjectId::to_string);
    release_of(id, unit)
        .into_iter()
        .chain(objects)
        .chain(links.resources)
        .collect()
}

fn release_of(id: &ObjectId, unit: &Value) -> Option<String> {
    let record = match id.kind.is(HELM_GROUP, "HelmRelease") {
        true => &unit["status"],
        false => &unit["status"]["release"],
    };
    let latest = &record["history"][0];
    let (namespace, name) = (text(&latest["namespace"]), latest["name"].as_str()?);
    Some(format!("the Helm release {namespace}/{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_finalizers_go() {
        let others = [
            "foregroundDeletion",
            "example.com/backup",
            "other.argocd.argoproj.io",
        ];
        let ours = [
            FINALIZER,
            "resources-finalizer.argocd.argoproj.io/background",
            "post-delete-finalizer.argocd.argoproj.io/cleanup",
            "tf.dependency.of.network",
        ];
        let unit = json!({"metadata": {"finalizers": ([&ours[..], &others].concat())}});
        assert_eq!(foreign_finalizers(&unit), others);
    }

    #[test]
    fn a_release_is_left_behind_whichever_kind_of_unit_made_it() {
        let snapshot = engine::helm::Snapshot {
            name: "web".into(),
            namespace: "shop".into(),
            ..Default::default()
        };
        let record = json!({"history": [snapshot]});
        let application = (api::argo::names::GROUP, "Application");
        for ((group, kind), status, has_one) in [
            ((HELM_GROUP, "HelmRelease"), record.clone(), true),
            (application, json!({"release": record}), true),
            (application, json!({"history": [{"id": 0}]}), false),
        ] {
            let id = ObjectId::new(manifest::GroupKind::new(group, kind), "a", "a");
            let left = release_of(&id, &json!({"status": status}));
            assert_eq!(
                left.as_deref(),
                has_one.then_some("the Helm release shop/web"),
                "{kind}"
            );
        }
    }
}
