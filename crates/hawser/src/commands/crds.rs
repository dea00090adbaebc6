//! `hawser crds`: prints the definitions of the kinds that hawser serves.

use anyhow::Result;
use manifest::yaml;

use super::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The tools whose resources to define, with commas between [default: all]
    #[arg(
        long,
        env = "HAWSER_DIALECTS",
        value_delimiter = ',',
        ignore_case = true
    )]
    dialects: Vec<Dialect>,

    /// Also print the admission policy without which no approval counts
    #[arg(long)]
    policy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Dialect {
    Flux,
    ArgoCd,
    ProviderTerraform,
    TofuController,
}

pub fn run(mut args: Args) -> Result<Exit> {
    args.dialects.dedup();
    let of = |dialect| match dialect {
        Dialect::Flux => api::flux::crds(),
        Dialect::ArgoCd => api::argo::crds(),
        Dialect::ProviderTerraform => api::terraform::provider_terraform_crds(),
        Dialect::TofuController => api::terraform::tofu_controller_crds(),
    };
    let crds = match args.dialects.is_empty() {
        true => api::crds(),
        false => args
            .dialects
            .into_iter()
            .flat_map(of)
            .chain(api::own::crds())
            .collect(),
    };
    for crd in crds {
        output::print(format!(
            "---\n{}",
            yaml::to_string(&serde_json::to_value(crd)?)
        ))?;
    }
    for object in api::own::approval::policy()
        .into_iter()
        .filter(|_| args.policy)
    {
        output::print(format!("---\n{}", yaml::to_string(&object)))?;
    }
    Ok(Exit::Success)
}
