//! `hawser suspend`: pauses a unit, a source or one object, for a time or until it is resumed.

use anyhow::{Result, ensure};
use api::argo::names::{INSTANCE_LABEL, RELEASE_OWNER, TRACKING_ID};
use api::flux::names::{OWNER_NAME, RELEASE_OWNER_NAME};
use engine::SUSPENDED_UNTIL;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Exit;
use crate::objects::{OneObject, Role};
use crate::output;
use crate::view::Pause;

#[derive(clap::Args)]
pub struct Args {
    /// End the pause after this long, such as 30m or 2h [default: never]
    #[arg(long = "for", value_name = "DURATION")]
    length: Option<api::Duration>,

    #[command(flatten)]
    object: OneObject,
}

pub async fn run(args: Args) -> Result<Exit> {
    let suspension = match &args.length {
        None => engine::Pause::Indefinitely,
        Some(length) => {
            ensure!(length.get().as_secs() > 0, "--for must be at least 1s");
            engine::Pause::Until(Timestamp::now().checked_add(length.get())?)
        }
    };
    let (server, id, object) = args.object.open().await?;
    let patch = json!({"metadata": {"annotations": {SUSPENDED_UNTIL: suspension.written()}}});
    server.merge(&id, &patch).await?;
    output::print(format!("{id} is suspended {}\n", suspension))?;
    if Pause::of(&object) == Some(Pause::Spec) {
        output::note("warning: spec.suspend is set too, and that does not end by itself");
    }
    if Role::of(&id.kind).is_none() && !has_owner_mark(&object) {
        output::note("warning: no unit manages it; if a controller made it, suspend its owner");
    }
    Ok(Exit::Success)
}

fn has_owner_mark(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let has_label = |key: &str| !metadata["labels"][key].is_null();
    [OWNER_NAME, RELEASE_OWNER_NAME, RELEASE_OWNER].into_iter().any(has_label)
        || !metadata["annotations"][TRACKING_ID].is_null()
        // Charts put this label on pods too, so it tracks only what has no owner.
        || has_label(INSTANCE_LABEL) && metadata["ownerReferences"].is_null()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marks_of_every_kind_of_unit_count() {
        for (metadata, want) in [
            (json!({}), false),
            (json!({"labels": {OWNER_NAME: "a"}}), true),
            (json!({"labels": {RELEASE_OWNER_NAME: "a"}}), true),
            (json!({"labels": {RELEASE_OWNER: "a"}}), true),
            (json!({"annotations": {TRACKING_ID: "a"}}), true),
            (json!({"labels": {INSTANCE_LABEL: "a"}}), true),
            (
                json!({"labels": {INSTANCE_LABEL: "a"}, "ownerReferences": [{}]}),
                false,
            ),
        ] {
            assert_eq!(
                has_owner_mark(&json!({"metadata": metadata})),
                want,
                "{metadata}"
            );
        }
    }
}
