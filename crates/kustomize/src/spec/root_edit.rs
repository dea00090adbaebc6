//! Applies the fields of a Flux Kustomization to the root's file.

use manifest::yaml::from_json;
use manifest::{Diagnostic, Location};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{At, Image, Kustomization, lenient};
use crate::{Result, RootEdit, is_repository_url};

impl Kustomization {
    pub fn edit(&mut self, edit: &RootEdit) -> Result<()> {
        if let Some(resources) = &edit.generated_resources {
            // The `./` keeps a directory such as `github.com/a/b` from looking like a URL.
            let entry = |path: &String| At {
                value: format!("./{}", path.trim_start_matches("./")),
                ..At::default()
            };
            self.resources = resources.iter().map(entry).collect();
        } else if self.resources.len() == self.bases.len() {
            // Flux sets this so that a file without resources is not "empty", and objects show it.
            self.build_metadata = vec!["originAnnotations".to_owned()];
        }
        if !edit.build_metadata.is_empty() {
            self.build_metadata.clone_from(&edit.build_metadata);
        }
        for (field, new, name) in [
            (&mut self.namespace, &edit.namespace, "targetNamespace"),
            (&mut self.name_prefix, &edit.name_prefix, "namePrefix"),
            (&mut self.name_suffix, &edit.name_suffix, "nameSuffix"),
        ] {
            if let Some(new) = new {
                *field = from_field(new.clone(), format!("spec.{name}"));
            }
        }
        for (index, patch) in edit.patches.iter().enumerate() {
            self.patches
                .push(decode(patch, format!("spec.patches[{index}]"))?);
        }
        for (index, path) in edit.components.iter().enumerate() {
            let field = format!("spec.components[{index}]");
            if path.starts_with('/') || is_repository_url(path) {
                return Err(
                    Diagnostic::new("a component's path must be local and relative")
                        .at(Location::new(field, 0)),
                );
            }
            self.components.push(from_field(path.clone(), field));
        }
        for (index, text) in edit.patches_strategic_merge.iter().enumerate() {
            let field = format!("spec.patchesStrategicMerge[{index}]");
            self.patches_strategic_merge
                .push(from_field(text.clone(), field));
        }
        for (index, patch) in edit.patches_json6902.iter().enumerate() {
            let mut patch = patch.clone();
            if let Some(operations) = patch.get_mut("patch").filter(|patch| patch.is_array()) {
                *operations = operations.to_string().into();
            }
            self.patches_json6902
                .push(decode(&patch, format!("spec.patchesJson6902[{index}]"))?);
        }
        for (index, image) in edit.images.iter().enumerate() {
            self.merge_image(decode(image, format!("spec.images[{index}]"))?);
        }
        Ok(())
    }

    fn merge_image(&mut self, new: At<Image>) {
        let Some(At { value: old, .. }) = self.images.iter_mut().find(|old| old.name == new.name)
        else {
            return self.images.push(new);
        };
        if !new.new_name.is_empty() {
            old.new_name.clone_from(&new.new_name);
        }
        if !new.new_tag.is_empty() || !new.digest.is_empty() {
            (old.new_tag, old.digest) = (new.value.new_tag, new.value.digest);
        }
    }
}

pub(super) fn from_field<T>(value: T, field: String) -> At<T> {
    At {
        value,
        line: 0,
        field: Some(field.into()),
    }
}

pub(super) fn decode<T: DeserializeOwned>(value: &Value, field: String) -> Result<At<T>> {
    match lenient(&from_json(value)) {
        Ok((value, _)) => Ok(from_field(value, field)),
        Err(problem) => Err(problem.in_file(&field.into())),
    }
}
