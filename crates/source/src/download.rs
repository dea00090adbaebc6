//! Gets one file over HTTP or HTTPS, within a size and a time.

use std::sync::Arc;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Response, StatusCode, Url};

use crate::credentials::Fields;
use crate::limits::Size;
use crate::transport::{client, describe};
use crate::url::redact;
use crate::{SourceError, blocking, redirects};

pub(crate) async fn get(
    url: &str,
    timeout: Duration,
    limit: u64,
) -> Result<Arc<[u8]>, SourceError> {
    let content = match request(url, timeout).await {
        Ok(response) => body(response, limit).await,
        Err(error) => Err(error),
    };
    content
        .map(Arc::from)
        .map_err(|error| error.context(redact(url)))
}

async fn request(url: &str, timeout: Duration) -> Result<Response, SourceError> {
    let url = (Url::parse(url).ok())
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| SourceError::invalid_url("not a valid http:// or https:// URL"))?;
    let server = url.clone();
    // Building a client reads the system's certificates.
    let client =
        blocking(move || client(&server, &Fields::default(), Policy::none(), timeout)).await?;
    let response = redirects::send(client.get(url)).await?;
    let answered = format!("the server answered {}", response.status());
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            Err(SourceError::authentication(answered))
        }
        _ => Err(SourceError::git(answered)),
    }
}

pub(crate) async fn body(mut response: Response, limit: u64) -> Result<Vec<u8>, SourceError> {
    let too_large = || SourceError::too_large(format!("larger than the limit of {}", Size(limit)));
    if response
        .content_length()
        .is_some_and(|length| length > limit)
    {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let failed = |cause| SourceError::git(describe(cause));
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if (bytes.len() + chunk.len()) as u64 > limit {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
