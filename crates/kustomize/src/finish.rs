//! The steps that run once, after the root: hashes, references, vars, order and tidying up.

use crate::accumulate::{Build, Gathered};
use crate::directory::Directory;
use crate::documents::check_identity;
use crate::fields::FieldSpec;
use crate::history::is_internal;
use crate::id::{ORDER_FIRST, ORDER_LAST, kind_rank, type_sort_key};
use crate::provenance::{ORIGIN, TRANSFORMATIONS};
use crate::resource::Resource;
use crate::spec::{Kustomization, SortOptions};
use crate::transform::{metadata, references};
use crate::{Reorder, Result, fail, generate};

const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

impl Build {
    pub fn finish(
        &mut self,
        root: &Directory,
        kustomization: &Kustomization,
        gathered: Gathered,
    ) -> Result<Vec<Resource>> {
        let Gathered {
            mut resources,
            config,
            vars,
        } = gathered;
        generate::hash::append_hashes(&mut resources)?;
        references::follow_renames(&mut resources, &config)?;
        vars.substitute(&mut resources, &config.var_reference, self)?;
        resources.check_unique()?;
        if root.options.managed_by_label || kustomization.wants("managedByLabel") {
            let label = [(
                "app.kubernetes.io/managed-by".to_owned(),
                "kustomize-v5.8.1".to_owned(),
            )];
            metadata::set_pairs(
                &mut resources,
                &label.into(),
                &[FieldSpec::created("metadata/labels")],
            )?;
        }

        let keeps_origin = kustomization.wants("originAnnotations");
        let mut output = Vec::new();
        for mut resource in resources.into_vec() {
            check_identity(&resource.node).map_err(|error| resource.explain(error))?;
            if resource
                .annotation(LOCAL_CONFIG)
                .is_some_and(|value| value != "false")
            {
                continue;
            }
            let tidied = resource.restring("annotations", |key| match key {
                ORIGIN => keeps_origin,
                TRANSFORMATIONS => self.lists_transformers,
                _ => !is_internal(key),
            });
            tidied.map_err(|error| resource.blame(error))?;
            output.push(resource);
        }
        match &kustomization.sort_options {
            Some(options) => {
                sort(&mut output, options).map_err(|error| root.blame(options, error))?
            }
            None if root.options.reorder == Reorder::Legacy => {
                sort_by_kind(&mut output, &ORDER_FIRST, &ORDER_LAST)
            }
            None => {}
        }
        Ok(output)
    }
}

fn sort(resources: &mut [Resource], options: &SortOptions) -> Result<()> {
    match (options.order.as_str(), &options.legacy_sort_options) {
        ("fifo", None) => {}
        ("fifo", Some(_)) => return fail("legacySortOptions needs order: legacy"),
        ("legacy", None) => sort_by_kind(resources, &ORDER_FIRST, &ORDER_LAST),
        ("legacy", Some(kinds)) => sort_by_kind(resources, &kinds.order_first, &kinds.order_last),
        _ => return fail("sortOptions.order must be fifo or legacy"),
    }
    Ok(())
}

fn sort_by_kind(resources: &mut [Resource], first: &[impl AsRef<str>], last: &[impl AsRef<str>]) {
    resources.sort_by_cached_key(|Resource { id, .. }| {
        let rank = kind_rank(&id.kind, first, last);
        let is_core_namespace = rank != 0 && id.kind == "Namespace" && id.group.is_empty();
        let namespace = if id.namespace.is_empty() {
            "~X"
        } else {
            &id.namespace
        };
        let name = if id.name.is_empty() { "~N" } else { &id.name };
        let type_key = type_sort_key(&id.group, &id.version, &id.kind);
        (
            rank,
            !is_core_namespace,
            type_key,
            [namespace, "|", name].concat(),
        )
    });
}

/// A name starts with the namespace only if there are several.
pub fn file_names(resources: &[Resource]) -> impl Iterator<Item = String> {
    let mut namespaces = resources
        .iter()
        .filter(|r| !r.id.cluster_scoped)
        .map(|r| r.id.scope());
    let first = namespaces.next();
    let several = namespaces.any(|other| Some(other) != first);
    resources.iter().map(move |Resource { id, .. }| {
        let namespace = if several && !id.cluster_scoped {
            id.scope()
        } else {
            ""
        };
        let parts = [namespace, &id.group, &id.version, &id.kind, &id.name];
        let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        parts.join("_").to_lowercase() + ".yaml"
    })
}
