//! `hawser kustomize`: `kustomize build`, with its flags.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use kustomize::{LoadRestrictor, Options, Printed};

use super::Exit;
use crate::disk::DiskTree;
use crate::kustomize::{Fetcher, HelmProgram, LazyRuntime};
use crate::{output, report};

#[derive(clap::Args)]
pub struct Args {
    /// A directory with a kustomization file, or the URL of one in a Git repository
    #[arg(default_value = ".")]
    dir: String,
    /// Write to this file, or one file for each object to this directory
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Whether a kustomization may name files outside its directory
    #[arg(long, default_value = "LoadRestrictionsRootOnly", value_name = "RULE")]
    load_restrictor: Restrictor,
    /// The order of the output, unless the kustomization has sortOptions
    #[arg(long, default_value = "legacy")]
    reorder: Reorder,
    /// Refuse bases and files that would have to be fetched
    #[arg(long)]
    no_remote_bases: bool,
    /// Render helmCharts with `helm template`
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false", value_name = "BOOL", hide_possible_values = true)]
    enable_helm: bool,
    /// The helm program [default: from PATH, or fetched]
    #[arg(long, value_name = "PATH")]
    helm_command: Option<PathBuf>,
    /// An API version for Helm's Capabilities.APIVersions; may be repeated
    #[arg(long, value_name = "VERSION")]
    helm_api_versions: Vec<String>,
    /// The version for Helm's Capabilities.KubeVersion
    #[arg(long, value_name = "VERSION")]
    helm_kube_version: Option<String>,
    /// Pass --debug to Helm
    #[arg(long)]
    helm_debug: bool,
    /// Label every object with app.kubernetes.io/managed-by
    #[arg(long)]
    enable_managedby_label: bool,
    #[command(flatten)]
    plugins: PluginArgs,
}

/// Accepted so that existing command lines work. A plugin that would use them is refused by name.
#[derive(clap::Args)]
struct PluginArgs {
    /// As in kustomize, this also turns on Helm.
    #[arg(long, hide = true)]
    enable_alpha_plugins: bool,
    #[arg(long, hide = true)]
    enable_exec: bool,
    #[arg(long, hide = true)]
    as_current_user: bool,
    #[arg(long, hide = true)]
    network: bool,
    #[arg(long, hide = true)]
    network_name: Option<String>,
    #[arg(long, hide = true)]
    mount: Vec<String>,
    #[arg(short, long, hide = true)]
    env: Vec<String>,
    #[arg(long, hide = true)]
    stack_trace: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Restrictor {
    #[value(name = "LoadRestrictionsRootOnly")]
    RootOnly,
    #[value(name = "LoadRestrictionsNone")]
    None,
}

#[derive(Clone, Copy, ValueEnum)]
enum Reorder {
    Legacy,
    None,
}

pub fn run(args: Args) -> Result<Exit> {
    let options = args.options();
    let directory = match kustomize::is_repository_url(&args.dir) {
        true => args.dir.clone(),
        false => DiskTree::path_of(Path::new(&args.dir))?,
    };
    let printed = kustomize::print(&DiskTree::new("/".into()), &directory, &options);
    // Freeing every parsed file would only delay the exit.
    std::mem::forget(options.cache);
    let printed = printed.map_err(|error| anyhow::Error::msg(report::render(&error)))?;
    for warning in &printed.warnings {
        output::note(format_args!("warning: {}", report::one_line(warning)));
    }
    match &args.output {
        Some(path) if path.is_dir() => write_files(path, &printed)?,
        Some(path) => write(path, &printed.text)?,
        None => output::print(&printed.text)?,
    }
    Ok(Exit::Success)
}

impl Args {
    fn options(&self) -> Options {
        let runtime = Arc::new(LazyRuntime::default());
        let helm = || HelmProgram {
            command: self.helm_command.clone(),
            api_versions: self.helm_api_versions.clone(),
            kube_version: self.helm_kube_version.clone().unwrap_or_default(),
            debug: self.helm_debug,
            runtime: runtime.clone(),
            pulled: Default::default(),
        };
        let labelled =
            std::env::var_os("KUSTOMIZE_ENABLE_MANAGEDBY_LABEL").is_some_and(|value| value == "on");
        Options {
            load_restrictor: match self.load_restrictor {
                Restrictor::RootOnly => LoadRestrictor::RootOnly,
                Restrictor::None => LoadRestrictor::None,
            },
            reorder: match self.reorder {
                Reorder::Legacy => kustomize::Reorder::Legacy,
                Reorder::None => kustomize::Reorder::None,
            },
            managed_by_label: self.enable_managedby_label || labelled,
            absolute_paths: true,
            helm: (self.enable_helm || self.plugins.enable_alpha_plugins)
                .then(|| Arc::new(helm()) as _),
            remote: (!self.no_remote_bases).then(|| Arc::new(Fetcher::new(runtime)) as _),
            ..Options::default()
        }
    }
}

fn write_files(directory: &Path, printed: &Printed) -> Result<()> {
    if let Some((name, _)) = printed.files.iter().find(|(name, _)| name.contains('/')) {
        bail!("'{name}' cannot be the name of a file; write to a single file instead");
    }
    (printed.files.iter())
        .try_for_each(|(name, range)| write(&directory.join(name), &printed.text[range.clone()]))
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
