//! Sources and units as a person wants to see them, read from their status alone.

pub mod argo;
pub mod history;
mod links;
pub mod plans;
mod summary;
pub mod table;

use anyhow::Result;
use kube::Client;
pub use links::Links;
pub use summary::{Pause, Readiness, Summary, is_static};

use crate::objects::{Kind, Server};

/// Every source and unit of the cluster, sources first.
pub async fn list(client: &Client) -> Result<Vec<Summary>> {
    let server = Server::new(client.clone());
    let kinds = Vec::from_iter(Kind::ours());
    let objects = server.list_all(&kinds, None, Default::default()).await?;
    Ok(objects.iter().map(Summary::of).collect())
}

/// A message as one line. Whoever can write a status must not be able to steer our terminal.
pub fn one_line(message: &str) -> String {
    let words = message.split(|c: char| c.is_whitespace() || c.is_control());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
