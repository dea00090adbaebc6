//! Built-in plugins that are configured as objects under `generators`, `transformers` and
//! `validators`. Any other plugin is refused by name.

use manifest::yaml::{self, Map, Node};
use manifest::{Diagnostic, Location};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::accumulate::{Build, Gathered};
use crate::directory::Directory;
use crate::documents::{self, Documents, Reading};
use crate::fields::Specs;
use crate::generate::{data, hash};
use crate::provenance::Provenance;
use crate::resource::Resource;
use crate::resources::Resources;
use crate::spec::{
    At, Generator, GeneratorOptions, HelmGlobals, Image, Pairs, Patch, Replacement, Replica,
    lenient,
};
use crate::transform::names::{self, Affix, NamespaceRule};
use crate::transform::{metadata, value_add};
use crate::{Result, fail};

/// The settings of the simpler plugins. Each reads only its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    field_specs: Option<Specs>,
    labels: Pairs,
    annotations: Pairs,
    prefix: String,
    suffix: String,
    unset_only: bool,
    set_role_binding_subjects: String,
    image_tag: Image,
    replica: Replica,
    replacements: Vec<At<Replacement>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OldPatches {
    json_op: At<String>,
    paths: Vec<At<String>>,
    patches: At<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct IamPolicy {
    cloud: String,
    kubernetes_service: Account,
    service_account: Account,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Account {
    name: String,
    namespace: String,
    project_id: String,
}

/// A plugin's settings. Their paths start at the directory that runs it.
pub struct Plugin {
    object: Resource,
    settings: Node,
    entry: At<()>,
}

impl Plugin {
    fn read<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(lenient(&self.settings)
            .map_err(|problem| problem.in_file(&self.object.origin.file))?
            .0)
    }

    /// Runs `action` as if the plugin's file were the directory's kustomization file.
    fn run(
        &self,
        directory: &Directory,
        action: impl FnOnce(&Directory) -> Result<()>,
    ) -> Result<()> {
        let inside = Directory {
            file: self.object.origin.file.clone(),
            ..directory.clone()
        };
        action(&inside).map_err(|error| {
            let here = At {
                line: self.object.origin.line,
                ..At::<()>::default()
            };
            directory.blame(&self.entry, inside.blame(&here, error))
        })
    }
}

/// The object as kustomize hands it to a plugin: printed, so that `yes` is a string. It keeps its
/// lines as far as they are still true.
fn printed(node: &Node, value: &serde_json::Value, has_lines: bool, line: u32) -> Node {
    let line = if has_lines && node.line() > 0 {
        node.line()
    } else {
        line
    };
    let mut copy = yaml::from_json(&match value {
        serde_json::Value::Array(_) => serde_json::Value::Array(Vec::new()),
        serde_json::Value::Object(_) => serde_json::Map::new().into(),
        scalar => scalar.clone(),
    });
    match &mut copy {
        Node::Scalar(scalar) => scalar.line = line,
        Node::Seq(seq) => {
            seq.line = line;
            let items = node.items().iter().enumerate();
            seq.items_mut()
                .extend(items.map(|(at, item)| printed(item, &value[at], has_lines, line)));
        }
        Node::Map(map) => {
            map.line = line;
            for (key, child) in node.entries() {
                let name = yaml::Scalar {
                    style: yaml::Style::DoubleQuoted,
                    ..key.clone()
                };
                map.entries_mut().push((
                    name,
                    printed(child, &value[key.text.as_str()], has_lines, line),
                ));
            }
        }
    }
    copy
}

impl Build {
    /// Each entry is a file, a directory, or the settings themselves. The last sort go first.
    pub fn plugins(
        &mut self,
        directory: &Directory,
        entries: &[At<String>],
    ) -> Result<Vec<Plugin>> {
        let mut gathered = Gathered::default();
        gathered.resources.use_schema(self.schemas.current());
        let (inline, paths): (Vec<_>, Vec<_>) = entries
            .iter()
            .partition(|entry| documents::is_inline(entry));
        let mut plugins = Vec::new();
        for (entry, is_inline) in inline
            .iter()
            .map(|entry| (entry, true))
            .chain(paths.iter().map(|entry| (entry, false)))
        {
            if is_inline {
                let Location { file, line } = directory.locate(entry);
                Documents::parse(
                    entry.as_bytes(),
                    line + u32::from(entry.contains('\n')),
                    Reading::Objects,
                )
                .map_err(|error| error.in_file(file.clone()))
                .and_then(|documents| {
                    self.add_objects(
                        &documents,
                        &file,
                        Provenance::of_file(directory),
                        &mut gathered.resources,
                    )
                })?;
            } else {
                self.gather(directory, std::slice::from_ref(entry), &mut gathered)?;
            }
            for (_, object) in gathered.resources.iter().skip(plugins.len()) {
                if object.id.api_version != "builtin" {
                    let error = Diagnostic::new(format!("the plugin {} {} is not supported", object.id.api_version, object.id.kind))
                        .hint("only plugins with apiVersion: builtin run; exec, container and Go plugins do not");
                    return Err(directory.blame(entry, object.blame(error)));
                }
                let value = yaml::built_json(&object.node)
                    .map_err(|error| directory.blame(entry, object.explain(error)))?;
                let settings = printed(&object.node, &value, !object.patched, object.origin.line);
                plugins.push(Plugin {
                    object: object.clone(),
                    settings,
                    entry: entry.with(()),
                });
            }
        }
        Ok(plugins)
    }

    pub fn run_generator(
        &mut self,
        directory: &Directory,
        plugin: &Plugin,
        resources: &mut Resources,
    ) -> Result<()> {
        let id = &plugin.object.id;
        plugin.run(directory, |directory| {
            let mut behavior = String::new();
            let made = match id.kind.as_str() {
                kind @ ("ConfigMapGenerator" | "SecretGenerator") => {
                    let mut generator: At<Generator> = plugin.read()?;
                    let Generator {
                        name, namespace, ..
                    } = &mut generator.value;
                    for (field, stated) in [(name, &id.name), (namespace, &id.namespace)] {
                        if field.is_empty() {
                            field.push_str(stated);
                        }
                    }
                    behavior.clone_from(&generator.behavior);
                    let kind = kind.trim_end_matches("Generator");
                    vec![data::generate(
                        kind,
                        directory,
                        &generator,
                        &GeneratorOptions::default(),
                        &mut self.budget,
                    )?]
                }
                "HelmChartInflationGenerator" => {
                    let globals: HelmGlobals = plugin.read()?;
                    self.inflate(directory, &plugin.read()?, &globals.chart_home, "")?
                }
                "IAMPolicyGenerator" => vec![Resource::new(
                    service_account(plugin.read()?)?,
                    plugin.object.origin.clone(),
                )],
                kind => return fail(format!("there is no built-in generator {kind}")),
            };
            self.absorb(
                made,
                &behavior,
                Provenance::of_plugin(&plugin.object),
                resources,
            )
        })
    }

    pub fn run_transformer(
        &mut self,
        directory: &Directory,
        plugin: &Plugin,
        resources: &mut Resources,
    ) -> Result<()> {
        plugin.run(directory, |directory| {
            match plugin.object.id.kind.as_str() {
                "PatchTransformer" => self.patch(directory, &plugin.read()?, resources),
                "PatchJson6902Transformer" => {
                    let mut patch: At<Patch> = plugin.read()?;
                    patch.value.patch = plugin.read::<OldPatches>()?.json_op;
                    self.patch_json(directory, &patch, resources)
                }
                "PatchStrategicMergeTransformer" => {
                    let OldPatches {
                        mut paths, patches, ..
                    } = plugin.read()?;
                    paths.push(patches);
                    self.patch_strategic(directory, &paths, resources)
                }
                "HashTransformer" => hash::append_hashes(resources),
                "ValueAddTransformer" => {
                    value_add::run(directory, plugin.read()?, &mut self.patterns, resources)
                }
                kind => self.run_simple(
                    directory,
                    kind,
                    &plugin.object.id.namespace,
                    plugin.read()?,
                    resources,
                ),
            }
        })?;
        match Provenance::of_plugin(&plugin.object) {
            Some(provenance) => provenance.record_transformer(resources, self.lists_transformers),
            None => Ok(()),
        }
    }

    fn run_simple(
        &mut self,
        directory: &Directory,
        kind: &str,
        namespace: &str,
        settings: Settings,
        resources: &mut Resources,
    ) -> Result<()> {
        let specs = settings.field_specs.as_deref().unwrap_or_default();
        match kind {
            "LabelTransformer" => metadata::set_pairs(resources, &settings.labels, specs),
            "AnnotationsTransformer" => {
                metadata::set_pairs(resources, &settings.annotations, specs)
            }
            "ImageTagTransformer" => self.set_images(resources, &[&settings.image_tag], specs),
            "ReplicaCountTransformer" => {
                metadata::set_replicas(resources, &settings.replica, specs)
            }
            "ReplacementTransformer" => self.replace(directory, &settings.replacements, resources),
            "NamespaceTransformer" => {
                let subjects = settings.set_role_binding_subjects.parse()?;
                names::set_namespace(
                    resources,
                    &NamespaceRule {
                        namespace: namespace.into(),
                        specs,
                        unset_only: settings.unset_only,
                        subjects,
                    },
                )
            }
            "PrefixTransformer" | "SuffixTransformer" | "PrefixSuffixTransformer" => {
                if settings.field_specs.is_none() {
                    return fail("the transformer needs fieldSpecs");
                }
                for (word, affix, text) in [
                    ("Prefix", Affix::Prefix, &settings.prefix),
                    ("Suffix", Affix::Suffix, &settings.suffix),
                ] {
                    if kind.contains(word) {
                        names::add_affix(resources, affix, text, specs)?;
                    }
                }
                Ok(())
            }
            _ => fail(format!("there is no built-in transformer {kind}")),
        }
    }

    /// A validator is a transformer that must change nothing but the label `validated-by`.
    pub fn run_validator(
        &mut self,
        directory: &Directory,
        plugin: &Plugin,
        resources: &mut Resources,
    ) -> Result<()> {
        let snapshot = |resources: &Resources, without_label: bool| {
            let values = resources.iter().map(|(_, resource)| {
                let mut resource = resource.clone();
                if without_label
                    && resource
                        .pairs("labels")
                        .any(|(key, _)| key == "validated-by")
                {
                    resource.restring("labels", |key| key != "validated-by")?;
                }
                yaml::built_json(&resource.node).map_err(|error| resource.explain(error))
            });
            values.collect::<Result<Vec<_>>>()
        };
        let before = snapshot(resources, false)?;
        let mut unrecorded = Plugin {
            object: plugin.object.clone(),
            settings: plugin.settings.clone(),
            entry: plugin.entry.clone(),
        };
        unrecorded.object.provenance = None;
        self.run_transformer(directory, &unrecorded, resources)?;
        plugin.run(directory, |_| match snapshot(resources, true)? == before {
            true => Ok(()),
            false => fail("a validator must not change the objects"),
        })
    }
}

fn service_account(policy: IamPolicy) -> Result<Node> {
    if policy.cloud != "gke" {
        return fail("the only supported cloud is gke");
    }
    let IamPolicy {
        kubernetes_service: own,
        service_account: cloud,
        ..
    } = policy;
    let address = format!(
        "{}@{}.iam.gserviceaccount.com",
        cloud.name, cloud.project_id
    );
    let mut annotations = Map::default();
    annotations.insert("iam.gke.io/gcp-service-account", Node::string(address));
    let mut metadata = Map::default();
    metadata.insert("annotations", Node::Map(annotations));
    metadata.insert("name", Node::string(own.name));
    if !own.namespace.is_empty() {
        metadata.insert("namespace", Node::string(own.namespace));
    }
    let mut account = Map::default();
    account.insert("apiVersion", Node::string("v1"));
    account.insert("kind", Node::string("ServiceAccount"));
    account.insert("metadata", Node::Map(metadata));
    Ok(Node::Map(account))
}
