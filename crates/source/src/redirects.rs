//! Follows redirects, and leaves the credentials behind at the first that leads elsewhere.
//!
//! reqwest compares each hop only with the one before, and so sends `Authorization` again when the
//! other server redirects within itself.

use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::{RequestBuilder, Response};

use crate::SourceError;
use crate::url::may_share_credentials;

const MAX_REDIRECTS: usize = 10;

/// The request's client must follow no redirects itself.
pub(crate) async fn send(request: RequestBuilder) -> Result<Response, SourceError> {
    let (client, request) = request.build_split();
    let mut request = request.map_err(SourceError::request)?;
    for _ in 0..=MAX_REDIRECTS {
        let again = request.try_clone();
        let response = client.execute(request).await;
        let response = response.map_err(SourceError::request)?;
        let location = (response.headers().get(LOCATION))
            .filter(|_| matches!(response.status().as_u16(), 301..=303 | 307 | 308))
            .and_then(|location| response.url().join(location.to_str().ok()?).ok());
        let Some((mut next, target)) = again.zip(location) else {
            return Ok(response);
        };
        if !may_share_credentials(next.url(), &target) {
            // A body is a login too.
            if next.body().is_some() {
                return Ok(response);
            }
            next.headers_mut().remove(AUTHORIZATION);
            next.headers_mut().remove("x-amz-security-token");
        }
        *next.url_mut() = target;
        request = next;
    }
    let message = format!("the server redirects more than {MAX_REDIRECTS} times");
    Err(SourceError::remote(message))
}
