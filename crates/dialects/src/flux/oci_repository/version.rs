//! Finds the manifest that an OCIRepository's `ref` names today.

use api::flux::OciRepositorySpec;
use manifest::size::MAX_REGEX_NESTING;
use regex::RegexBuilder;
use source::SourceError;
use source::oci::{Address, CHART_LAYER, OciDigest, Repository};
use source::semver::{Range, Version};

use super::PULL_FAILED;
use crate::flux::sources::Problem;
use crate::spec::filled;

const NO_DIGEST: &str = "failed to determine artifact digest";

pub struct Wanted {
    tag: Option<String>,
    pub digest: OciDigest,
}

impl Wanted {
    pub async fn resolve(
        spec: &OciRepositorySpec,
        repository: &Repository,
    ) -> Result<Self, Problem> {
        let reference = spec.ref_.clone().unwrap_or_default();
        if let Some(digest) = filled(&reference.digest) {
            let digest = digest
                .parse()
                .map_err(Problem::during(PULL_FAILED, NO_DIGEST))?;
            return Ok(Self { tag: None, digest });
        }
        let tag = match filled(&reference.semver) {
            Some(range) => {
                let selector = spec.layer_selector.as_ref();
                let is_chart = selector.is_some_and(|s| filled(&s.media_type) == Some(CHART_LAYER));
                let filter = filled(&reference.semver_filter);
                let tags = repository.tags().await;
                let context = format!("failed to determine the artifact tag for '{}'", spec.url);
                (tags.and_then(|tags| highest(tags, range, filter, is_chart)))
                    .map_err(Problem::during("ReadOperationFailed", context))?
            }
            None => filled(&reference.tag).unwrap_or("latest").to_owned(),
        };
        let digest = repository.resolve(&tag).await;
        Ok(Self {
            digest: digest.map_err(Problem::during(PULL_FAILED, NO_DIGEST))?,
            tag: Some(tag),
        })
    }

    pub fn of_revision(revision: &str) -> Result<Self, Problem> {
        let (tag, digest) = match revision.split_once('@') {
            Some((tag, digest)) => (Some(tag.to_owned()), digest),
            None => (None, revision),
        };
        let digest = digest
            .parse()
            .map_err(Problem::during(PULL_FAILED, NO_DIGEST))?;
        Ok(Self { tag, digest })
    }

    pub fn revision(&self) -> String {
        match &self.tag {
            Some(tag) => format!("{tag}@{}", self.digest),
            None => self.digest.to_string(),
        }
    }

    pub fn reference(&self, address: &Address) -> String {
        match &self.tag {
            Some(tag) => format!("{address}:{tag}"),
            None => format!("{address}@{}", self.digest),
        }
    }
}

/// A tag cannot hold a `+`, so Helm writes `_` for it.
pub fn highest(
    tags: Vec<String>,
    range: &str,
    filter: Option<&str>,
    is_chart: bool,
) -> Result<String, SourceError> {
    let compile = |text| {
        RegexBuilder::new(text)
            .nest_limit(MAX_REGEX_NESTING)
            .build()
    };
    let filter = filter.map(compile).transpose();
    let filter = filter.map_err(|cause| SourceError::content(format!("semverFilter: {cause}")))?;
    let allowed: Range = (range.parse())
        .map_err(|cause| SourceError::content(format!("semver '{range}' parse error: {cause}")))?;
    let version = |tag: &str| {
        let text = if is_chart {
            &tag.replace('_', "+")
        } else {
            tag
        };
        // Flux takes neither `1.2` nor `1-alpine` for a version.
        let version: Version = text.parse().ok().filter(|_| text.split('.').count() >= 3)?;
        allowed.matches(&version).then_some(version)
    };
    let tags = (tags.into_iter()).filter(|tag| filter.as_ref().is_none_or(|f| f.is_match(tag)));
    let best = tags.filter_map(|tag| Some((version(&tag)?, tag))).max();
    let none = || SourceError::content(format!("no match found for semver: {range}"));
    best.map(|(_, tag)| tag).ok_or_else(none)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_full_version_in_the_range_and_the_filter_is_taken() {
        let tags = "latest 9 9.1 1.2.0 v1.10.0 1.11.0_b7 2.0.0-rc.1 2.0.0-beta.2";
        for (range, filter, is_chart, want) in [
            ("*", None, false, Ok("v1.10.0")),
            ("*", None, true, Ok("1.11.0_b7")),
            ("~1.2", None, false, Ok("1.2.0")),
            (">=0.0.0-0", None, false, Ok("2.0.0-rc.1")),
            (">=0.0.0-0", Some("beta"), false, Ok("2.0.0-beta.2")),
            ("9.x", None, false, Err("no match found for semver: 9.x")),
            ("soon", None, false, Err("semver 'soon' parse error")),
            ("*", Some("("), false, Err("semverFilter: ")),
        ] {
            let tags = tags.split(' ').map(str::to_owned).collect();
            match (highest(tags, range, filter, is_chart), want) {
                (Ok(tag), Ok(want)) => assert_eq!(tag, want),
                (Err(error), Err(want)) => assert!(error.message.starts_with(want), "{error}"),
                (got, want) => panic!("{range}: {got:?} instead of {want:?}"),
            }
        }
    }
}
