//! `hawser plans`: lists what the guard has stopped, or shows one plan.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use api::own::plan::Plan;
use manifest::yaml;
use serde_json::json;

use super::Exit;
use crate::objects::{Scope, Server, Target, plans};
use crate::{output, view};

#[derive(clap::Args)]
pub struct Args {
    /// A plan's name, or the NAME or KIND/NAME of a unit, to show in full [default: list all]
    #[arg(value_name = "WHAT", num_args = 0..=2)]
    words: Vec<String>,

    /// Print the list of Plans, each with its whole diff
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// Whether the diff is coloured. `auto` needs a terminal, and NO_COLOR unset
    #[arg(long, default_value = "auto", value_name = "WHEN")]
    color: clap::ColorChoice,

    #[command(flatten)]
    scope: Scope,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
}

pub async fn run(args: Args) -> Result<Exit> {
    let client = args.scope.cluster.client().await?;
    let mut found = plans::list(&client, &args.scope).await?;
    if !args.words.is_empty() {
        select(&Server::new(client.clone()), &args.words, &mut found).await?;
    }
    if !args.words.is_empty() || args.output.is_some() {
        for plan in &mut found {
            plans::complete(&client, plan).await?;
            plan.metadata.managed_fields = None;
        }
    }
    let colour = match args.color {
        clap::ColorChoice::Auto => {
            std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none()
        }
        choice => choice == clap::ColorChoice::Always,
    };
    match args.output {
        Some(Format::Json) => output::print(format!("{:#}\n", json!(found)))?,
        Some(Format::Yaml) => output::print(yaml::to_string(&json!(found)))?,
        None if found.is_empty() => output::note("Nothing is held."),
        None if args.words.is_empty() => {
            output::print(view::plans::table(&found, jiff::Timestamp::now()))?
        }
        None => {
            let shown: Vec<String> = found
                .iter()
                .map(|it| view::plans::show(it, colour))
                .collect();
            output::print(shown.join("\n"))?;
        }
    }
    Ok(Exit::Success)
}

async fn select(server: &Server, words: &[String], found: &mut Vec<Plan>) -> Result<()> {
    let word = words.join("/");
    if found.iter().any(|plan| plans::is_called(plan, &word)) {
        found.retain(|plan| plans::is_called(plan, &word));
        return Ok(());
    }
    let target = Target::parse(words)?;
    let kind = match target.kind {
        Some(word) => Some(server.kind_called(word).await?.id.kind.clone()),
        None => None,
    };
    found.retain(|Plan { spec, .. }| {
        spec.unit.name == target.name
            && kind.as_deref().is_none_or(|kind| kind == spec.unit.kind)
            && target.namespace.is_none_or(|it| it == spec.unit.namespace)
    });
    ensure!(
        !found.is_empty(),
        "there is no plan of or called '{word}'; `hawser plans` lists all"
    );
    Ok(())
}
