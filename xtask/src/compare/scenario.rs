//! Reads the files in `scenarios/`: one YAML document for each scenario.
//!
//! A scenario has a namespace of its name (`__NS__`), a repository (`__URL__`, whose first commit is
//! `__FIRST__`) and the GitRepository `repo`. Other namespaces and cluster-wide objects are named
//! `__NS__--something`. An object is written as `Kind/name: patch`, a merge patch over the defaults in
//! [`super::kinds`]; the Kustomization `app`, for one, follows `./app` in `repo` and prunes.
//!
//! It also has a chart repository (`__CHARTS__`). Publishing a chart there creates the HelmRepository
//! `charts`, whose latest `app` a HelmRelease installs unless it says otherwise. Every chart has the
//! files in `chart/`. Flux may act between two writes, so no step changes both a chart and its release.
//!
//! [`super::argo`] says what differs in the scenarios for Argo CD.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use testkit::Chart;

use super::kinds::Place;
use crate::rig::{parse_yaml, yaml_stream};

#[derive(Clone, Copy)]
pub enum Peer {
    Flux,
    Argo,
}

impl Peer {
    pub fn data(self, name: &str) -> PathBuf {
        match self {
            Self::Flux => data_directory(name),
            Self::Argo => data_directory("argo").join(name),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    pub about: String,
    /// The data of `argocd-cm`.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// How many of the first steps Argo CD plays on hawser's cluster too, before hawser takes over.
    #[serde(default)]
    pub inherited: usize,
    /// They become [`Step`]s once the placeholders are known.
    pub steps: Vec<Value>,
}

/// The parts happen in the order of these fields, except that units are
/// written only once the sources have seen the commit.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub name: String,
    pub charts: Vec<NewChart>,
    /// Git commands to run before the commit.
    pub before: Vec<String>,
    /// By path: text, objects by `Kind/name`, any other YAML, or null to remove it.
    pub commit: Map<String, Value>,
    /// Git commands to run after the commit. All branches and tags are then mirrored to the server.
    pub git: Vec<String>,
    /// Objects to apply server-side.
    pub apply: Map<String, Value>,
    /// Merge patches for live objects.
    pub patch: Map<String, Value>,
    /// The field manager of `apply` and `patch`.
    pub manager: Option<String>,
    pub delete: Vec<String>,
    /// Arguments for the `helm` program.
    pub helm: Vec<String>,
    /// The status to write into release Secrets, as a Helm that was killed leaves them.
    pub stored: BTreeMap<String, String>,
    /// Arguments for Flux's CLI, and texts that it must print. Nothing else announces such a step.
    pub flux: Map<String, Value>,
    /// The reason that Flux gives for each unit or source that is not ready after this step.
    /// All others must be ready, so that the sides cannot agree on a mistake in the scenario.
    pub failing: BTreeMap<String, String>,
    /// From this step on, the repositories ask for the login `robot` and `test-password`.
    pub login: bool,
    /// Whether the order of this step's writes and deletes is compared, as it can be with Argo CD.
    pub order: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewChart {
    /// The default is `app`.
    name: Option<String>,
    version: String,
    /// Where it goes in the step's commit, instead of into the chart repository.
    pub path: Option<String>,
    /// Further files, written as in [`Step::commit`].
    #[serde(default)]
    files: Map<String, Value>,
}

impl NewChart {
    pub fn build(&self, place: &Place) -> Result<Chart> {
        let metadata = json!({
            "apiVersion": "v2",
            "name": self.name.as_deref().unwrap_or("app"),
            "version": self.version,
            "appVersion": format!("v{}", self.version),
        });
        let common = Chart::from_directory(data_directory("chart"));
        let mut chart = common.file("Chart.yaml", yaml_stream([metadata]));
        for (path, content) in &self.files {
            chart = chart.file(path, file_text(content, place)?.unwrap_or_default());
        }
        Ok(chart)
    }
}

fn data_directory(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src/compare")
        .join(name)
}

impl Scenario {
    pub fn has_charts(&self) -> bool {
        self.steps.iter().any(|step| step["charts"].is_array())
    }

    pub fn all(peer: Peer) -> Result<Vec<Self>> {
        let directory = peer.data("scenarios");
        let files = std::fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
        let mut files = files.collect::<Result<Vec<_>>>()?;
        files.sort();
        let mut scenarios = Vec::new();
        for path in files {
            let file = path.to_string_lossy();
            for document in parse_yaml(&std::fs::read(&path)?, &file)? {
                scenarios.push(serde_json::from_value(document).context(file.to_string())?);
            }
        }
        Ok(scenarios)
    }
}

impl Step {
    pub fn read(step: &Value, place: &Place, first_commit: &str) -> Result<Self> {
        let text = step
            .to_string()
            .replace("__NS__", &place.namespace)
            .replace("__URL__", &place.url)
            .replace("__CHARTS__", &place.charts_url)
            .replace("__FIRST__", first_commit);
        serde_json::from_str(&text).with_context(|| format!("in the step {}", step["name"]))
    }
}

/// The text of a file in [`Step::commit`], unless it is to be removed.
pub fn file_text(content: &Value, place: &Place) -> Result<Option<String>> {
    Ok(match content {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Object(objects) if objects.keys().all(|id| id.contains('/')) => {
            let objects = objects.iter().map(|(id, patch)| place.object(id, patch));
            Some(yaml_stream(objects.collect::<Result<Vec<_>>>()?))
        }
        other => Some(yaml_stream([other.clone()])),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scenario_can_be_read_and_has_a_namespace_of_its_own() {
        [Peer::Flux, Peer::Argo]
            .into_iter()
            .for_each(check_scenarios);
    }

    fn check_scenarios(peer: Peer) {
        let mut names = std::collections::BTreeSet::new();
        for scenario in Scenario::all(peer).unwrap() {
            let name = scenario.name;
            assert!(!name.contains("--") && names.insert(name.clone()), "{name}");
            let place = Place {
                namespace: name,
                url: "http://127.0.0.1/repo.git".into(),
                charts_url: "http://127.0.0.1".into(),
            };
            for step in &scenario.steps {
                let step = Step::read(step, &place, "0").unwrap();
                for chart in &step.charts {
                    chart.build(&place).unwrap();
                }
                for content in step.commit.values() {
                    file_text(content, &place).unwrap();
                }
                for (id, patch) in step.apply.iter().chain(&step.patch) {
                    place.object(id, patch).unwrap();
                }
            }
        }
        assert!(!names.is_empty());
    }
}
