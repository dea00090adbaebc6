//! Gets the chart that a HelmChart asks for, from a repository or from a source's files.

use api::flux::HelmChartSpec;
use source::chart::{Chart, ChartError, Charts, Held, Origin, Recipe, Stage};

use super::describe::problem;
use crate::flux::helm_repository::{HelmRepositories, offer_of};
use crate::flux::sources::{Availability, Content, Look, Problem, SourceKind};

const REVISION_DIGITS: usize = 12;

pub struct Build<'a> {
    pub charts: &'a Charts,
    pub spec: &'a HelmChartSpec,
    /// What this generation has published.
    pub known: Option<&'a Held<Chart>>,
}

impl Build<'_> {
    pub async fn pull(&self, origin: &Origin, look: &mut Look<'_>) -> Result<Held<Chart>, Problem> {
        let Self { charts, spec, .. } = self;
        check_name(&spec.chart).map_err(problem)?;
        let keys = match &spec.verify {
            Some(verify) => Some(
                look.trusted_keys(&verify.provider, verify.secret_ref.as_ref())
                    .await?,
            ),
            None => None,
        };
        let recipe = self.recipe(None, look);
        let wanted = match look.pinned {
            // Its build metadata is then ours, and not the repository's.
            Some(pinned) if recipe.merges_values() => pinned.split('+').next(),
            pinned => pinned.or(spec.version.as_deref()),
        };
        let chart = async {
            let mut choice = charts
                .choose(origin, &spec.chart, wanted.unwrap_or_default())
                .await?;
            if let Some(keys) = &keys {
                // What we hold counts only if it is what the keys have just vouched for.
                charts.verify(&mut choice, keys).await?;
            } else if let Some(known) = self.same(&choice.name, &recipe.version(&choice.version)) {
                return Ok(known);
            }
            charts
                .adjust(charts.pull(&mut choice).await?, &recipe)
                .await
        };
        chart.await.map_err(|error| Problem {
            // A new index wakes the chart, and a new tag does not.
            polls: origin.repository.is_oci(),
            ..problem(error)
        })
    }

    /// `None` while a HelmRepository that may serve a dependency is not fetched yet.
    pub async fn package(
        &self,
        source: &Content,
        look: &mut Look<'_>,
    ) -> Result<Option<Held<Chart>>, Problem> {
        let Self { charts, spec, .. } = self;
        let tracks_revision = spec.reconcile_strategy.as_deref() == Some("Revision");
        let recipe = self.recipe(tracks_revision.then_some(&source.revision), look);
        let local = charts.inspect(source.files.clone(), &spec.chart).await;
        let local = local.map_err(problem)?;
        if let Some(known) = self.same(&local.name, &recipe.version(&local.version)) {
            return Ok(Some(known));
        }
        let origins = || {
            let all = look.sources_of(&HelmRepositories::resource().kind);
            let offers = all.iter().filter_map(offer_of).flatten().cloned();
            let is_under_way = all.iter().any(|one| matches!(one, Availability::Fetching));
            (!is_under_way).then(|| offers.collect())
        };
        charts
            .package(&local, &recipe, origins)
            .await
            .map_err(problem)
    }

    fn same(&self, name: &str, version: &str) -> Option<Held<Chart>> {
        let same = |known: &&Held<Chart>| known.name == name && known.version == version;
        self.known.filter(same).cloned()
    }

    /// The version is marked with the source's revision, and with the generation if that can
    /// change the values.
    fn recipe(&self, revision: Option<&String>, look: &Look<'_>) -> Recipe {
        let spec = self.spec;
        let old_field = spec.values_file.iter().filter(|file| !file.is_empty());
        let files = old_field.chain(&spec.values_files).cloned().collect();
        let mut recipe = Recipe::new(files, spec.ignore_missing_values_files);
        let hash = revision.and_then(|revision| revision.rsplit(':').next());
        let hash = hash.map(|hash| hash[..hash.floor_char_boundary(REVISION_DIGITS)].to_owned());
        // Suspending has made a new generation since the pinned version was marked.
        let pinned = look.pinned.and_then(|pinned| pinned.split_once('+'));
        let pinned = pinned.and_then(|(_, marks)| marks.rsplit('.').next()?.parse().ok());
        let generation = pinned.unwrap_or(look.generation).to_string();
        let marks = hash
            .into_iter()
            .chain(recipe.merges_values().then_some(generation));
        recipe.metadata = marks.collect::<Vec<_>>().join(".");
        recipe
    }
}

fn check_name(name: &str) -> Result<(), ChartError> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-./".contains(c);
    let is_valid = name.starts_with(|c| !matches!(c, '.' | '/'))
        && name.chars().all(is_allowed)
        && !["//", "..", "./"].iter().any(|pair| name.contains(pair));
    is_valid.then_some(()).ok_or_else(|| {
        Stage::Reference.error(format_args!(
            "invalid chart name '{name}': use lower-case letters and digits, with -, / or . between them"
        ))
    })
}
