//! `hawser why`: says what keeps a unit from being ready.

use anyhow::Result;

use super::Exit;
use crate::objects::{Kind, Scope, Target, fetch};
use crate::view::Summary;
use crate::{output, why};

#[derive(clap::Args)]
pub struct Args {
    /// A unit's NAME, or KIND/NAME of any object [default: every unready source and unit]
    #[arg(value_name = "TARGET", num_args = 0..=2)]
    words: Vec<String>,

    #[command(flatten)]
    scope: Scope,
}

pub async fn run(args: Args) -> Result<Exit> {
    let server = args.scope.connect().await?;
    let (ids, ready) = if args.words.is_empty() {
        let all = args
            .scope
            .list(&server, &Vec::from_iter(Kind::ours()))
            .await?;
        let unready = all
            .iter()
            .map(Summary::of)
            .filter(|summary| !summary.is_ready());
        let ids: Vec<_> = unready.map(|summary| summary.id).collect();
        let ready = ids.is_empty();
        if ready {
            output::note(if all.is_empty() {
                "Nothing was found."
            } else {
                "Every source and unit is ready."
            });
        }
        (ids, ready)
    } else {
        let (id, _) = args
            .scope
            .find(&server, &Target::parse(&args.words)?)
            .await?;
        let ready = !why::is_blocker(&fetch(&server, id.clone()).await);
        (vec![id], ready)
    };
    for id in ids {
        output::print(why::trace(&server, &id).await.lines.join("\n") + "\n")?;
    }
    Ok(Exit::ready_if(ready))
}
