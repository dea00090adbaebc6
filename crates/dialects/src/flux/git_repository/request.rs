//! Turns a GitRepository's spec and Secrets into a request to the Git source.

use api::flux::GitRepositorySpec;
use source::{Credentials, Git, GitRequest, Reference, Verification, VerifyMode};

use super::problem;
use crate::flux::sources::{AUTHENTICATION_FAILED, Look, Problem, VERIFICATION_FAILED};
use crate::spec::{UNSUPPORTED_FIELD, unsupported};

pub async fn lower(
    git: &Git,
    spec: &GitRepositorySpec,
    look: &mut Look<'_>,
) -> Result<GitRequest, Problem> {
    let provider = spec.provider.as_deref().unwrap_or("generic");
    let fields = [
        (
            &*format!("provider {provider}"),
            !matches!(provider, "generic" | "github"),
        ),
        ("serviceAccountName", spec.service_account_name.is_some()),
    ];
    if let Some(message) = unsupported(&fields, &spec.unknown) {
        return Err(Problem::stalled(UNSUPPORTED_FIELD, message));
    }
    let (needs_credentials, is_working_tree) = (
        git.needs_credentials(&spec.url),
        git.is_working_tree(&spec.url),
    );
    let reference = spec.ref_.clone().unwrap_or_default();
    Ok(GitRequest {
        url: spec.url.clone(),
        reference: Reference {
            branch: reference.branch,
            tag: reference.tag,
            semver: reference.semver,
            name: reference.name,
            commit: reference.commit,
        },
        credentials: if needs_credentials {
            credentials(spec, look).await?
        } else {
            Credentials::default()
        },
        timeout: spec
            .timeout
            .as_ref()
            .map(api::Duration::get)
            .unwrap_or_default(),
        ignore: spec.ignore.clone(),
        sparse_checkout: spec.sparse_checkout.clone(),
        recurse_submodules: spec.recurse_submodules,
        // Uncommitted edits have no signature.
        verification: if is_working_tree {
            None
        } else {
            verification(spec, look).await?
        },
        ..GitRequest::default()
    })
}

async fn credentials(
    spec: &GitRepositorySpec,
    look: &mut Look<'_>,
) -> Result<Credentials, Problem> {
    let mut credentials = Credentials::default();
    if let Some(reference) = &spec.secret_ref {
        let secret = look.secret(&reference.name, AUTHENTICATION_FAILED).await?;
        credentials = Credentials::from_secret(&secret).map_err(problem)?;
    }
    if credentials.is_github_app() != (spec.provider.as_deref() == Some("github")) {
        let message = "the provider github and a Secret with GitHub App keys go together; set both";
        return Err(Problem::failed(
            "InvalidProviderConfiguration",
            message.to_owned(),
        ));
    }
    if let Some(reference) = &spec.proxy_secret_ref {
        let secret = look.secret(&reference.name, AUTHENTICATION_FAILED).await?;
        credentials = credentials.with_proxy(&secret).map_err(problem)?;
    }
    Ok(credentials)
}

async fn verification(
    spec: &GitRepositorySpec,
    look: &mut Look<'_>,
) -> Result<Option<Verification>, Problem> {
    let Some(verify) = &spec.verify else {
        return Ok(None);
    };
    let mode = match verify.mode.as_deref() {
        Some("Tag") => VerifyMode::Tag,
        Some("TagAndHEAD") => VerifyMode::TagAndHead,
        _ => VerifyMode::Head,
    };
    let keys = look
        .secret(&verify.secret_ref.name, VERIFICATION_FAILED)
        .await?;
    Ok(Some(Verification {
        mode,
        keys: (*keys).clone(),
    }))
}
