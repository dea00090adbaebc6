//! `hawser get`: lists sources and units.

use anyhow::{Result, ensure};
use manifest::yaml;
use serde_json::{Value, json};

use super::{Exit, Format};
use crate::objects::{Kind, Role, Scope, Target};
use crate::output;
use crate::view::{Summary, table};

#[derive(clap::Args)]
pub struct Args {
    /// A kind, `sources`, `units`, a unit's NAME or KIND/NAME [default: all]
    #[arg(value_name = "WHAT", num_args = 0..=2)]
    words: Vec<String>,

    /// `wide` cuts nothing short; `json` and `yaml` print the objects themselves
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    scope: Scope,
}

pub async fn run(args: Args) -> Result<Exit> {
    let server = args.scope.connect().await?;
    let mut kinds = kinds_called(&args.words);
    // Many a unit is called `apps`, which is also short for Application.
    if !kinds.is_empty()
        && kinds
            .iter()
            .all(|kind| &*kind.id.group == api::argo::names::GROUP)
    {
        let namesake = args.scope.find(&server, &Target::parse(&args.words)?).await;
        if namesake.is_ok() {
            kinds.clear();
        }
    }
    let objects = if kinds.is_empty() {
        let (id, object) = args
            .scope
            .find(&server, &Target::parse(&args.words)?)
            .await?;
        ensure!(
            Role::of(&id.kind).is_some(),
            "{id} is not a unit or a source; try `hawser why {id}`"
        );
        vec![object]
    } else {
        args.scope.list(&server, &kinds).await?
    };
    let summaries: Vec<Summary> = objects.iter().map(Summary::of).collect();
    let document = || -> Value {
        match kinds.is_empty() {
            true => objects[0].clone(),
            false => json!({"apiVersion": "v1", "kind": "List", "items": objects}),
        }
    };
    match args.output {
        Some(Format::Json) => output::print(format!("{:#}\n", document()))?,
        Some(Format::Yaml) => output::print(yaml::to_string(&document()))?,
        _ if summaries.is_empty() => output::note("Nothing was found."),
        format => output::print(table::format(&summaries, format == Some(Format::Wide)))?,
    }
    Ok(Exit::ready_if(summaries.iter().all(Summary::is_ready)))
}

/// The kinds to list. There are none if the words name one object.
fn kinds_called(words: &[String]) -> Vec<&'static Kind> {
    let is_wanted = |kind: &&Kind| match words {
        [] => true,
        [word] => match &*word.to_lowercase() {
            "all" => true,
            "source" | "sources" => kind.role() == Some(Role::Source),
            "unit" | "units" => kind.role() == Some(Role::Unit),
            word => kind.answers_to(word),
        },
        _ => false,
    };
    Kind::ours().iter().filter(is_wanted).collect()
}
