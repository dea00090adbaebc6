//! Turns a GitRepository's spec and Secrets into a request to the Git source.

use std::collections::HashMap;
use std::sync::Arc;

use api::flux::GitRepositorySpec;
use engine::ConfigWatch;
use manifest::{GroupKind, ObjectId};
use render::ConfigData;
use source::{Credentials, GitRequest, Reference, Verification, VerifyMode};
use tokio::sync::Notify;

use super::GitRepositories;
use super::status::{AUTHENTICATION_FAILED, Problem, VERIFICATION_FAILED};
use crate::flux::{UNSUPPORTED_FIELD, unsupported};

/// The Secrets that one GitRepository refers to.
#[derive(Default)]
pub struct Secrets {
    pub changed: Arc<Notify>,
    watches: HashMap<String, ConfigWatch>,
}

pub struct Lowering<'a> {
    pub sources: &'a GitRepositories,
    pub namespace: &'a str,
    pub secrets: &'a mut Secrets,
}

impl Lowering<'_> {
    pub async fn request(&mut self, spec: &GitRepositorySpec) -> Result<GitRequest, Problem> {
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
        let references = [&spec.secret_ref, &spec.proxy_secret_ref]
            .into_iter()
            .flatten();
        let references: Vec<_> = references
            .chain(spec.verify.as_ref().map(|v| &v.secret_ref))
            .collect();
        self.secrets
            .watches
            .retain(|name, _| references.iter().any(|r| r.name == *name));

        let git = &self.sources.git;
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
                self.credentials(spec).await?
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
                self.verification(spec).await?
            },
            ..GitRequest::default()
        })
    }

    async fn credentials(&mut self, spec: &GitRepositorySpec) -> Result<Credentials, Problem> {
        let mut credentials = Credentials::default();
        if let Some(reference) = &spec.secret_ref {
            let secret = self.secret(&reference.name, AUTHENTICATION_FAILED).await?;
            credentials = Credentials::from_secret(&secret)?;
        }
        if credentials.is_github_app() != (spec.provider.as_deref() == Some("github")) {
            let message =
                "the provider github and a Secret with GitHub App keys go together; set both";
            return Err(Problem::failed(
                "InvalidProviderConfiguration",
                message.to_owned(),
            ));
        }
        if let Some(reference) = &spec.proxy_secret_ref {
            let secret = self.secret(&reference.name, AUTHENTICATION_FAILED).await?;
            credentials = credentials.with_proxy(&secret)?;
        }
        Ok(credentials)
    }

    async fn verification(
        &mut self,
        spec: &GitRepositorySpec,
    ) -> Result<Option<Verification>, Problem> {
        let Some(verify) = &spec.verify else {
            return Ok(None);
        };
        let mode = match verify.mode.as_deref() {
            Some("Tag") => VerifyMode::Tag,
            Some("TagAndHEAD") => VerifyMode::TagAndHead,
            _ => VerifyMode::Head,
        };
        let keys = self
            .secret(&verify.secret_ref.name, VERIFICATION_FAILED)
            .await?;
        Ok(Some(Verification {
            mode,
            keys: (*keys).clone(),
        }))
    }

    async fn secret(
        &mut self,
        name: &str,
        reason: &'static str,
    ) -> Result<Arc<ConfigData>, Problem> {
        let id = ObjectId::new(GroupKind::new("", "Secret"), self.namespace, name);
        let Secrets { changed, watches } = &mut *self.secrets;
        let watch = watches.entry(name.to_owned());
        let watch = watch.or_insert_with(|| self.sources.engine.watch_config(&id, changed));
        match watch.values().await {
            Ok(Some(values)) => Ok(values),
            Ok(None) => Err(Problem::failed(
                reason,
                format!("{id} not found; create it, or correct the reference"),
            )),
            Err(error) => Err(Problem::failed(
                reason,
                format!("cannot read {id}: {error}"),
            )),
        }
    }
}
