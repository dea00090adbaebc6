//! Runs the steps of a render in Flux's order: build, substitute, finish.

use kustomize::ParseCache;
use manifest::{Diagnostic, Object};

use crate::finish::{Finisher, identify};
use crate::read_set::Recorder;
use crate::substitute::Substituter;
use crate::{Inputs, ReadSet, Recipe, build};

/// Clones share one cache of parsed files, which never changes a result.
#[derive(Clone, Default)]
pub struct Renderer {
    cache: ParseCache,
}

pub struct Rendering {
    pub result: Result<Vec<Object>, Diagnostic>,
    /// Whether the error is that the recipe's path names no directory of the source.
    pub path_not_found: bool,
    pub warnings: Vec<Diagnostic>,
    /// Covers a failure as it does a success.
    pub read_set: ReadSet,
    /// The text that came from Secrets, longest first, to be masked in what a server says.
    pub secrets: Vec<String>,
}

impl Renderer {
    pub fn render(&self, recipe: &Recipe, inputs: &Inputs) -> Rendering {
        let inputs = Recorder::new(inputs);
        let mut warnings = Vec::new();
        let mut substituter = recipe
            .substitution
            .as_ref()
            .map(|how| Substituter::new(how, &inputs));
        let directory = build::find_directory(&inputs, &recipe.path);
        let path_not_found = directory.is_err();
        let result = directory
            .and_then(|path| {
                build::build(&inputs, &path, &recipe.overlay, &self.cache, &mut warnings)
            })
            .and_then(|built| after_build(built, recipe, substituter.as_mut(), &mut warnings));
        Rendering {
            result,
            path_not_found,
            warnings,
            secrets: substituter
                .map(Substituter::into_secrets)
                .unwrap_or_default(),
            read_set: inputs.finish(),
        }
    }
}

fn after_build(
    built: Vec<Object>,
    recipe: &Recipe,
    mut substituter: Option<&mut Substituter>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Object>, Diagnostic> {
    let mut finisher = Finisher::new(recipe);
    for mut object in built {
        let origin = object.origin.clone();
        let id = identify(&object.value, &origin)?;
        let about = |diagnostic: Diagnostic| diagnostic.about(&id).at(origin.clone());
        let mut found = Vec::new();
        if let Some(substituter) = substituter.as_deref_mut().filter(|it| !it.exempts(&object)) {
            substituter.load_variables()?;
            substituter
                .substitute(&mut object, &mut found)
                .map_err(about)?;
        }
        finisher.add(object, &mut found).map_err(about)?;
        warnings.extend(found.into_iter().map(about));
    }
    Ok(finisher.objects)
}
