//! What to get from a repository.

use std::fmt;
use std::time::Duration;

use gix::ObjectId;

use crate::semver::{Range, Version};
use crate::{Credentials, SourceError, Verification, url};

const DEFAULT_BRANCH: &str = "master";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, Default)]
pub struct GitRequest {
    pub url: String,
    pub reference: Reference,
    pub credentials: Credentials,
    /// The deadline of each exchange with the server. Zero stands for a minute.
    pub timeout: Duration,
    /// More rules in the format of `.sourceignore`. They overrule those files.
    pub ignore: Option<String>,
    /// The only directories to keep. Empty keeps everything.
    pub sparse_checkout: Vec<String>,
    pub recurse_submodules: bool,
    pub verification: Option<Verification>,
    /// A ref as kustomize spells it, in place of `reference`. See [`GitRequest::remote_base`].
    pub base_ref: Option<String>,
    /// In place of both. See [`GitRequest::target_revision`].
    pub revision: Option<TargetRevision>,
}

/// A commit, a range of versions, a branch, a tag or a full name, as Argo CD tells them apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetRevision {
    text: String,
    tag_prefix: String,
}

/// The first field that is set counts, in Flux's order: `commit`, `name`, `tag`, `semver`,
/// `branch`. With none, it is the branch `master`. An empty string is not set.
#[derive(Clone, Debug, PartialEq, Eq, Default)]
pub struct Reference {
    pub branch: Option<String>,
    pub tag: Option<String>,
    pub semver: Option<String>,
    /// A full name, such as `refs/pull/7/head`.
    pub name: Option<String>,
    pub commit: Option<String>,
}

/// The checked form of a reference.
#[derive(Clone, Debug)]
pub(crate) enum Target {
    Branch(String),
    Tag(String),
    Semver(Range),
    Name(String),
    /// A full name, a tag or a branch: the first that exists.
    Any(String),
    /// The highest tag that is `prefix` and a version in `range`. Without one, `name` is a full
    /// name, a branch or a tag: the first that exists.
    Revision {
        name: String,
        range: Option<Range>,
        prefix: String,
    },
    Commit {
        id: ObjectId,
        /// The branch that must contain it.
        branch: Option<String>,
        /// What the revision shows before the `@`.
        label: Option<String>,
    },
}

impl GitRequest {
    /// A remote base of a kustomization: `reference` is a branch, a tag or a commit, and `None` is
    /// the remote's `HEAD`. Nothing is excluded, and submodules are included.
    pub fn remote_base(url: impl Into<String>, reference: Option<&str>) -> Self {
        let reference = reference.filter(|text| !text.is_empty());
        Self {
            url: url.into(),
            base_ref: Some(reference.unwrap_or("HEAD").to_owned()),
            recurse_submodules: true,
            ..Self::default()
        }
    }

    /// The source of an Argo CD Application. An empty `text` is the remote's `HEAD`. Nothing is
    /// excluded, and submodules are included.
    pub fn target_revision(url: impl Into<String>, text: &str, tag_prefix: &str) -> Self {
        Self {
            revision: Some(TargetRevision {
                text: if text.is_empty() { "HEAD" } else { text }.to_owned(),
                tag_prefix: tag_prefix.to_owned(),
            }),
            ..Self::remote_base(url, None)
        }
    }

    pub(crate) fn deadline(&self) -> Duration {
        match self.timeout {
            Duration::ZERO => DEFAULT_TIMEOUT,
            timeout => timeout,
        }
    }

    pub(crate) fn target(&self) -> Result<Target, SourceError> {
        if let Some(revision) = &self.revision {
            return revision.target();
        }
        let Some(text) = &self.base_ref else {
            return self.reference.target();
        };
        match ObjectId::from_hex(text.as_bytes()) {
            Ok(id) => Ok(Target::commit(id)),
            Err(_) => checked("ref", text).map(Target::Any),
        }
    }
}

impl fmt::Debug for GitRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GitRequest")
            .field("url", &url::redact(&self.url))
            .field("reference", &self.reference)
            .field("base_ref", &self.base_ref)
            .field("revision", &self.revision)
            .finish_non_exhaustive()
    }
}

impl Target {
    /// The name, if it may be the beginning of a commit's id.
    pub(crate) fn abbreviation(&self) -> Option<&str> {
        let Self::Revision { name, .. } = self else {
            return None;
        };
        (name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(name)
    }

    pub(crate) fn commit(id: ObjectId) -> Self {
        Self::Commit {
            id,
            branch: None,
            label: None,
        }
    }
}

impl TargetRevision {
    fn target(&self) -> Result<Target, SourceError> {
        let Self { text, tag_prefix } = self;
        if let Ok(id) = ObjectId::from_hex(text.as_bytes()) {
            return Ok(Target::commit(id));
        }
        let (name, range) = match text.parse::<Version>() {
            Ok(_) => (format!("{tag_prefix}{text}"), None),
            Err(_) => (text.clone(), text.parse::<Range>().ok()),
        };
        if range.is_none() {
            checked("revision", &name)?;
        }
        Ok(Target::Revision {
            name,
            range,
            prefix: tag_prefix.clone(),
        })
    }
}

impl Reference {
    fn target(&self) -> Result<Target, SourceError> {
        if let Some(commit) = given(&self.commit) {
            let id = ObjectId::from_hex(commit.as_bytes()).map_err(|_| {
                SourceError::git(format!(
                    "commit '{commit}' is not a full commit id; give all 40 hex digits"
                ))
            })?;
            let branch = given(&self.branch).map(|name| checked("branch", name));
            return Ok(Target::Commit {
                id,
                branch: branch.transpose()?,
                label: given(&self.name).or(given(&self.branch)).map(str::to_owned),
            });
        }
        if let Some(name) = given(&self.name) {
            checked("ref name", name.strip_suffix("^{}").unwrap_or(name))?;
            return Ok(Target::Name(name.to_owned()));
        }
        if let Some(tag) = given(&self.tag) {
            return checked("tag", tag).map(Target::Tag);
        }
        if let Some(range) = given(&self.semver) {
            let range = range.parse::<Range>();
            return range
                .map(Target::Semver)
                .map_err(|cause| SourceError::git(cause.to_string()));
        }
        checked("branch", given(&self.branch).unwrap_or(DEFAULT_BRANCH)).map(Target::Branch)
    }

    /// Flux's manual puts `semver` first and its code `tag`, so whoever sets both is told.
    pub(crate) fn warning(&self) -> Option<String> {
        let decided = given(&self.commit).or(given(&self.name)).is_some();
        let (tag, range) = (given(&self.tag)?, given(&self.semver)?);
        (!decided).then(|| format!("semver '{range}' has no effect, because tag '{tag}' is set"))
    }
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

/// A valid name holds no wildcard, space or colon, so git takes it as nothing but a name.
pub(crate) fn checked(what: &str, name: &str) -> Result<String, SourceError> {
    let full = format!("refs/heads/{name}");
    let valid = gix::validate::reference::name(full.as_str().into()).is_ok();
    if valid && !name.starts_with('-') && name.len() <= 1024 {
        return Ok(name.to_owned());
    }
    Err(SourceError::git(format!(
        "'{name}' is not a valid {what}; see git-check-ref-format(1)"
    )))
}
