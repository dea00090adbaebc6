//! Checks an Application's sources, and says what is to be made of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::argo::{AppProjectSpec, ApplicationSpec, Source};
use engine::{Stall, Work};
use manifest::ObjectId;
use render::Recipe;
use render::argo::{Application, Settings, check_source};
use serde_json::Value;

use super::{project_name, release};
use crate::argo::config::Config;
use crate::argo::sources::{Lease, Pool};
use crate::spec::{invalid, unsupported_field};

pub struct Request<'a> {
    pub id: &'a ObjectId,
    pub object: &'a Value,
    /// With an operation's sources and revisions put in.
    pub spec: &'a ApplicationSpec,
    pub instance: &'a str,
    pub project: &'a AppProjectSpec,
    pub config: &'a Config,
    pub pool: &'a Pool,
}

/// Has a lease for each of the spec's sources, in their order.
pub fn of(request: &Request) -> Result<(Work, Vec<Lease>), Stall> {
    let Request {
        spec, config, pool, ..
    } = *request;
    let project = project_name(&spec.project);
    let application = Application {
        name: request.id.name.to_string(),
        instance: request.instance.to_owned(),
        project: project.to_owned(),
        namespace: spec.destination.namespace.clone(),
        sources: spec.all_sources().to_vec(),
        is_list: !spec.sources.is_empty(),
        settings: settings(config),
        supplier: Some(pool.supplier(spec, request.project, config)),
    };
    check_support(&application).map_err(unsupported_field)?;
    check_form(&application).map_err(invalid)?;
    let work = match release::is_asked_for(request.object).map_err(invalid)? {
        true => {
            let release = release::of(application, spec).map_err(unsupported_field)?;
            Work::Release(Arc::new(release))
        }
        false => Work::Objects(Arc::new(Recipe {
            application: Some(application),
            ..Recipe::default()
        })),
    };
    let leases = (spec.all_sources().iter()).map(|it| pool.lease(it, project, config));
    let leases = leases.collect::<Result<_, _>>();
    Ok((work, leases.map_err(invalid)?))
}

fn settings(config: &Config) -> Settings {
    let is_off = |tool: &str| config.setting(&format!("{tool}.enable")) == "false";
    let schemes = |list: &String| list.split(',').map(|it| it.trim().to_owned()).collect();
    Settings {
        build_options: config.setting("kustomize.buildOptions").to_owned(),
        value_file_schemes: config.settings.get("helm.valuesFileSchemes").map(schemes),
        without_helm: is_off("helm"),
        without_kustomize: is_off("kustomize"),
        without_jsonnet: is_off("jsonnet"),
    }
}

fn check_support(application: &Application) -> Result<(), String> {
    let mut sources = application.sources.iter().enumerate();
    sources.try_for_each(|(index, source)| check_source(source, &application.field(index)))
}

fn check_form(application: &Application) -> Result<(), String> {
    if application.sources.is_empty() {
        return Err("the Application has no source; set spec.source or spec.sources".to_owned());
    }
    let mut refs = BTreeSet::new();
    for (index, source) in application.sources.iter().enumerate() {
        let field = application.field(index);
        let Source {
            path, chart, ref_, ..
        } = source;
        let lends = application.is_list && !ref_.is_empty();
        let is_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        let fault = match () {
            () if source.repo_url.trim().is_empty()
                || path.is_empty() && chart.is_empty() && !lends =>
            {
                format!("{field}.repoURL and either {field}.path or {field}.chart are required")
            }
            () if !chart.is_empty() && source.target_revision.is_empty() => {
                format!(
                    "{field}.targetRevision is required for a chart; write a version or a range"
                )
            }
            () if !ref_.chars().all(is_word) => {
                format!("{field}.ref may hold only letters, digits, '_' and '-'")
            }
            () if lends && !refs.insert(ref_) => {
                format!("{field}.ref is '{ref_}', as that of an earlier source is; rename one")
            }
            () => continue,
        };
        return Err(fault);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_source_that_cannot_work_is_named() {
        let lender = |name: &str| json!({"repoURL": "u", "ref": name});
        for (sources, want) in [
            (json!([]), "has no source"),
            (json!([{"path": "."}]), "spec.sources[0].repoURL and"),
            (json!([{"repoURL": "u"}]), "either spec.sources[0].path or"),
            (json!([{"repoURL": "u", "chart": "c"}]), "targetRevision is"),
            (json!([lender("a/b")]), "[0].ref may hold only"),
            (json!([lender("a"), lender("a")]), "[1].ref is 'a'"),
            (json!([lender("a"), {"repoURL": "u", "path": "."}]), "Ok"),
        ] {
            let application = Application {
                sources: serde_json::from_value(sources).unwrap(),
                is_list: true,
                ..Application::default()
            };
            let got = format!("{:?}", check_form(&application));
            assert!(got.contains(want), "{got}");
        }
    }
}
