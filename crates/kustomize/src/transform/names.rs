//! Sets namespaces, name prefixes and name suffixes.

use std::str::FromStr;

use manifest::Diagnostic;
use manifest::yaml::{Node, Text};

use crate::edit::{
    Echoes, Shape, expect_scalar, field, get_or_append, mismatch, string, untyped, value_text,
    within,
};
use crate::fields::FieldSpec;
use crate::resource::Resource;
use crate::resources::Resources;
use crate::{Result, fail};

#[derive(Clone, Copy, PartialEq)]
pub enum Affix {
    Prefix,
    Suffix,
}

/// Which subjects of a role binding move with the namespace.
#[derive(Clone, Copy)]
pub enum Subjects {
    NamedDefault,
    AllServiceAccounts,
    None,
}

impl FromStr for Subjects {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "" | "defaultOnly" => Ok(Self::NamedDefault),
            "allServiceAccounts" => Ok(Self::AllServiceAccounts),
            "none" => Ok(Self::None),
            _ => fail("setRoleBindingSubjects must be defaultOnly, allServiceAccounts or none"),
        }
    }
}

pub struct NamespaceRule<'a> {
    pub namespace: Text,
    pub specs: &'a [FieldSpec],
    pub unset_only: bool,
    pub subjects: Subjects,
}

pub fn set_namespace(resources: &mut Resources, rule: &NamespaceRule) -> Result<()> {
    if rule.namespace.is_empty() {
        return Ok(());
    }
    resources.edit_all(|resource| {
        // Helm has been told the namespace already.
        if resource.history.from_helm {
            return Ok(());
        }
        resource.remember_id()?;
        rule.apply(resource)
    })?;
    resources.check_unique()
}

impl<'a> NamespaceRule<'a> {
    pub fn new(namespace: &str, specs: &'a [FieldSpec]) -> Self {
        Self {
            namespace: namespace.into(),
            specs,
            unset_only: false,
            subjects: Subjects::NamedDefault,
        }
    }

    pub fn apply(
        &self,
        Resource {
            node, id, echoes, ..
        }: &mut Resource,
    ) -> Result<()> {
        if let Some(metadata) = node.get_mut("metadata").filter(|_| !id.cluster_scoped) {
            self.set_in(metadata, echoes)
                .map_err(|error| within("metadata.namespace", error))?;
        }
        let is_binding = |kind: &str| matches!(kind, "RoleBinding" | "ClusterRoleBinding");
        if let Some(subjects) = node.get_mut("subjects").filter(|_| is_binding(&id.kind)) {
            self.set_subjects(subjects, echoes)
                .map_err(|error| within("subjects", error))?;
        }
        for spec in self.specs.iter().filter(|spec| spec.applies_to(id.key())) {
            let handled = match spec.path.as_str() {
                "metadata/namespace" => true,
                "metadata/name" => id.api_version != "v1",
                "subjects/namespace" => is_binding(&spec.kind),
                _ => false,
            };
            if !handled {
                spec.update(node, Some(Shape::Scalar), &mut |slot| {
                    self.set(slot, echoes)
                })?;
            }
        }
        Ok(())
    }

    fn set(&self, slot: &mut Node, echoes: &mut Echoes) -> Result<()> {
        if self.unset_only && !value_text(slot).is_empty() {
            return Ok(());
        }
        echoes.set_scalar(slot, string(self.namespace.clone()))
    }

    fn set_in(&self, holder: &mut Node, echoes: &mut Echoes) -> Result<()> {
        match holder {
            Node::Map(map) => self.set(get_or_append(map, "namespace", Node::null), echoes),
            other => Err(mismatch("a mapping", other)),
        }
    }

    fn set_subjects(&self, subjects: &mut Node, echoes: &mut Echoes) -> Result<()> {
        let (key, wanted) = match self.subjects {
            Subjects::NamedDefault => ("name", "default"),
            Subjects::AllServiceAccounts => ("kind", "ServiceAccount"),
            Subjects::None => return Ok(()),
        };
        let Node::Seq(subjects) = subjects else {
            return if subjects.is_null() {
                Ok(())
            } else {
                Err(mismatch("a list", subjects))
            };
        };
        for subject in subjects.items_mut() {
            if field(subject, key)?
                .map(expect_scalar)
                .transpose()?
                .is_some_and(|value| value.text == wanted)
            {
                self.set_in(subject, echoes)?;
            }
        }
        Ok(())
    }
}

pub fn add_affix(
    resources: &mut Resources,
    affix: Affix,
    text: &str,
    specs: &[FieldSpec],
) -> Result<()> {
    let text = Text::from(text);
    resources.edit_all(|resource| {
        let original = resource.original_key();
        let is_api_service = original.has_type("apiregistration.k8s.io", "", "APIService");
        if is_api_service || matches!(original.kind, "CustomResourceDefinition" | "Namespace") {
            return Ok(());
        }
        let specs: Vec<_> = specs
            .iter()
            .filter(|spec| spec.applies_to(original))
            .collect();
        for spec in specs {
            if spec.path == "metadata/name" && !text.is_empty() {
                resource.remember_id()?;
                let history = &mut resource.history;
                if affix == Affix::Prefix {
                    &mut history.prefixes
                } else {
                    &mut history.suffixes
                }
                .push(text.clone());
            }
            if spec.applies_to(resource.id.key()) {
                spec.update(&mut resource.node, Some(Shape::Scalar), &mut |slot| {
                    let parts = if affix == Affix::Prefix {
                        [&text, slot.text()]
                    } else {
                        [slot.text(), &text]
                    };
                    let joined = untyped(parts.concat());
                    resource.echoes.set_scalar(slot, joined)
                })?;
            }
        }
        Ok(())
    })
}
