//! Chooses the cluster that a command talks to, as kubectl does.

use std::path::PathBuf;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount]
    #[arg(long, env = "HAWSER_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The context of the kubeconfig to use [default: its current one]
    #[arg(long, env = "HAWSER_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
}

impl ClusterArgs {
    pub async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..Default::default()
        };
        match &self.kubeconfig {
            Some(path) => {
                let failed = || format!("cannot use the kubeconfig {}", path.display());
                let file = Kubeconfig::read_from(path).with_context(failed)?;
                let config = Config::from_custom_kubeconfig(file, &options).await;
                config.with_context(failed)
            }
            None => match (Config::from_kubeconfig(&options).await, &self.context) {
                (Ok(config), _) => Ok(config),
                (Err(error), Some(name)) => {
                    Err(error).with_context(|| format!("cannot use the context '{name}'"))
                }
                (Err(error), None) => Config::incluster().map_err(|_| error).context(
                    "no cluster to talk to (pass --kubeconfig, or start one with `hawser up`)",
                ),
            },
        }
    }

    pub async fn impersonates(&self) -> Result<bool> {
        let user = self.config().await?.auth_info;
        Ok(user.impersonate.is_some() || user.impersonate_groups.is_some())
    }

    pub async fn client_for_engine(&self) -> Result<Client> {
        engine::cluster::client(self.config().await?).context("cannot set up the connection")
    }

    pub async fn client(&self) -> Result<Client> {
        Client::try_from(self.config().await?).context("cannot set up the connection")
    }
}
