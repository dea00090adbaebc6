//! `hawser resume`: ends a pause.

use anyhow::{Result, ensure};
use api::terraform::names::PAUSED;
use engine::SUSPENDED_UNTIL;
use serde_json::{Value, json};

use super::Exit;
use crate::objects::OneObject;
use crate::output;
use crate::view::Pause;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: OneObject,
}

pub async fn run(args: Args) -> Result<Exit> {
    let (server, id, object) = args.object.open().await?;
    let pause = Pause::of(&object);
    ensure!(
        pause != Some(Pause::NoPolicies),
        "{id} is paused by its empty spec.managementPolicies; say there what may be done"
    );
    let mut patch = json!({"metadata": {"annotations": {SUSPENDED_UNTIL: Value::Null}}});
    if pause == Some(Pause::Spec) {
        patch["spec"] = json!({"suspend": Value::Null});
    }
    if pause == Some(Pause::Crossplane) {
        patch["metadata"]["annotations"][PAUSED] = Value::Null;
    }
    server.merge(&id, &patch).await?;
    let outcome = if pause.is_some() {
        "is resumed"
    } else {
        "was not suspended"
    };
    output::print(format!("{id} {outcome}\n"))?;
    Ok(Exit::Success)
}
