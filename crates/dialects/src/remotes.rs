//! Fetches the remote bases and files of renders, through the mirrors that sources use.

use std::sync::Arc;
use std::time::Duration;

use engine::Fetcher;
use manifest::Digest;
use render::{Fetched, Remote};
use source::{Credentials, Git, GitRequest, SourceError};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);

pub fn fetcher(git: Git) -> Fetcher {
    Arc::new(move |remote| {
        let git = git.clone();
        Box::pin(async move { fetch(&git, remote, Credentials::default()).await })
    })
}

/// The credentials are for a repository. A file is fetched without any.
pub async fn fetch(git: &Git, remote: Remote, credentials: Credentials) -> Fetched {
    let fetched = try_fetch(git, remote, credentials).await;
    fetched.unwrap_or_else(|error| Fetched::Failed(error.message))
}

async fn try_fetch(
    git: &Git,
    remote: Remote,
    credentials: Credentials,
) -> Result<Fetched, SourceError> {
    Ok(match remote {
        Remote::Repository { url, reference } => {
            let mut request = GitRequest::remote_base(url, reference.as_deref());
            request.credentials = credentials;
            let snapshot = git.fetch(request).await?;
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
