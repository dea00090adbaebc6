//! `hawser resume`: ends a pause.

use anyhow::Result;
use engine::SUSPENDED_UNTIL;
use serde_json::{Value, json};

use super::Exit;
use crate::objects::{Scope, Target};
use crate::output;
use crate::view::Pause;

#[derive(clap::Args)]
pub struct Args {
    /// A unit's NAME, or KIND/NAME of any object
    #[arg(value_name = "TARGET", required = true, num_args = 1..=2)]
    words: Vec<String>,

    #[command(flatten)]
    scope: Scope,
}

pub async fn run(args: Args) -> Result<Exit> {
    let server = args.scope.connect().await?;
    let (id, object) = args
        .scope
        .find(&server, &Target::parse(&args.words)?)
        .await?;
    let pause = Pause::of(&object);
    let mut patch = json!({"metadata": {"annotations": {SUSPENDED_UNTIL: Value::Null}}});
    if pause == Some(Pause::Spec) {
        patch["spec"] = json!({"suspend": Value::Null});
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
