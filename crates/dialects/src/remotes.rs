//! Fetches the remote bases and files of renders, through the mirrors that sources use.

use std::sync::Arc;
use std::time::Duration;

use engine::Fetcher;
use manifest::Digest;
use render::{Fetched, Remote};
use source::{Git, GitRequest, SourceError};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);

pub fn fetcher(git: Git) -> Fetcher {
    Arc::new(move |remote| {
        let git = git.clone();
        Box::pin(async move {
            fetch(&git, remote)
                .await
                .unwrap_or_else(|error| Fetched::Failed(error.message))
        })
    })
}

async fn fetch(git: &Git, remote: Remote) -> Result<Fetched, SourceError> {
    Ok(match remote {
        Remote::Repository { url, reference } => {
            let snapshot = git
                .fetch(GitRequest::remote_base(url, reference.as_deref()))
                .await?;
            Fetched::Tree(snapshot.tree, snapshot.digest)
        }
        Remote::File { url } => {
            let content = git.download(&url, DOWNLOAD_TIMEOUT).await?;
            let digest = Digest::of(&content);
            Fetched::File(content, digest)
        }
        Remote::Chart { .. } | Remote::Capabilities => {
            Fetched::Failed("only an Application can ask for it".to_owned())
        }
    })
}
