//! `hawser suspend`: pauses a unit, a source or one object, for a time or until it is resumed.

use anyhow::{Result, ensure};
use api::flux::names::OWNER_NAME;
use engine::SUSPENDED_UNTIL;
use jiff::Timestamp;
use serde_json::json;

use super::Exit;
use crate::objects::{Role, Scope};
use crate::output;
use crate::view::Pause;

#[derive(clap::Args)]
pub struct Args {
    /// A unit's NAME, or KIND/NAME of any object
    #[arg(value_name = "TARGET", required = true, num_args = 1..=2)]
    words: Vec<String>,

    /// End the pause after this long, such as 30m or 2h [default: never]
    #[arg(long = "for", value_name = "DURATION")]
    length: Option<api::Duration>,

    #[command(flatten)]
    scope: Scope,
}

pub async fn run(args: Args) -> Result<Exit> {
    let suspension = match &args.length {
        None => engine::Pause::Indefinitely,
        Some(length) => {
            ensure!(length.get().as_secs() > 0, "--for must be at least 1s");
            engine::Pause::Until(Timestamp::now().checked_add(length.get())?)
        }
    };
    let (server, id, object) = args.scope.open(&args.words).await?;
    let patch = json!({"metadata": {"annotations": {SUSPENDED_UNTIL: suspension.written()}}});
    server.merge(&id, &patch).await?;
    output::print(format!("{id} is suspended {}\n", suspension))?;
    if Pause::of(&object) == Some(Pause::Spec) {
        output::note("warning: spec.suspend is set too, and that does not end by itself");
    }
    let metadata = &object["metadata"];
    let marks = [
        &metadata["labels"][OWNER_NAME],
        &metadata["annotations"]["argocd.argoproj.io/tracking-id"],
    ];
    // Charts put this label on pods too, so it tracks only what has no owner.
    let is_tracked_by_label = !metadata["labels"]["app.kubernetes.io/instance"].is_null()
        && metadata["ownerReferences"].is_null();
    if Role::of(&id.kind).is_none()
        && !is_tracked_by_label
        && marks.iter().all(|mark| mark.is_null())
    {
        output::note("warning: no unit manages it; if a controller made it, suspend its owner");
    }
    Ok(Exit::Success)
}
