//! What Argo CD made of each step, in a file for each scenario.
//!
//! A scenario is played again if it has changed, or did not go as it expects. After a change to the
//! harness or to Argo CD, delete the files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::view::Look;
use crate::compare::scenario::Scenario;
use crate::compare::snapshot::{remove, text};

pub struct Answers(PathBuf);

#[derive(Serialize, Deserialize)]
struct Stored {
    question: Value,
    looks: Vec<Look>,
}

/// All of a scenario that Argo CD gets to see.
fn question(scenario: &Scenario) -> Value {
    let mut steps = scenario.steps.clone();
    steps.iter_mut().for_each(|step| remove(step, &["failing"]));
    json!({"settings": scenario.settings, "steps": steps})
}

impl Answers {
    pub fn open(directory: &Path) -> Result<Self> {
        fs::create_dir_all(directory)?;
        Ok(Self(directory.to_owned()))
    }

    fn path(&self, scenario: &Scenario) -> PathBuf {
        self.0.join(format!("{}.json", scenario.name))
    }

    pub fn keep(&self, scenario: &Scenario, looks: Vec<Look>) -> Result<()> {
        let question = question(scenario);
        let stored = serde_json::to_vec_pretty(&Stored { question, looks })?;
        Ok(fs::write(self.path(scenario), stored)?)
    }

    pub fn to(&self, scenario: &Scenario) -> Result<Vec<Look>> {
        let stored: Stored = serde_json::from_slice(&fs::read(self.path(scenario))?)?;
        ensure!(
            stored.question == question(scenario),
            "the scenario has changed"
        );
        Ok(stored.looks)
    }

    /// Fails unless Argo CD did as each step expects, so that the sides cannot agree on a mistake in it.
    pub fn check(&self, scenario: &Scenario) -> Result<()> {
        let mut lines = String::new();
        for (step, look) in scenario.steps.iter().zip(self.to(scenario)?) {
            for surprise in look.surprises(step, &scenario.name) {
                lines.push_str(&format!(
                    "\n    after \"{}\": {surprise}",
                    text(&step["name"])
                ));
            }
        }
        ensure!(
            lines.is_empty(),
            "Argo CD does not do as the scenario expects:{lines}"
        );
        Ok(())
    }
}
