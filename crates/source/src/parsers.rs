//! The parsers that only a fetch reaches otherwise, for `cargo xtask fuzz`.

pub use crate::oci::challenge::parameter as challenge_parameter;
pub use crate::oci::repository::next_query;
pub use crate::transport::ssh::is_encrypted as is_encrypted_key;
use crate::url::GitUrl;
pub use crate::verify::signer_line;
use crate::{GitRequest, SourceError};

/// The URL as git gets it.
pub fn git_url(text: &str) -> Result<String, SourceError> {
    GitUrl::parse(text).map(|(url, _)| url.to_string())
}

pub fn check_reference(request: &GitRequest) -> Result<(), SourceError> {
    request.target().map(drop)
}
