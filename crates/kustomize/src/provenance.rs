//! The annotations of `buildMetadata`, which say where an object came from and what changed it.

use manifest::yaml::inline_string;

use crate::Result;
use crate::directory::Directory;
use crate::id::Id;
use crate::remote::RemoteBase;
use crate::resource::Resource;
use crate::resources::Resources;

pub const ORIGIN: &str = "config.kubernetes.io/origin";
pub const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";

#[derive(Clone, Default)]
pub struct Provenance {
    /// As the kustomizations spell it, from the root or from the repository's top.
    path: String,
    repository: String,
    reference: String,
    /// The kind, name and namespace of the generator or transformer that `path` configures.
    plugin: Option<[String; 3]>,
}

impl Provenance {
    pub fn join(&self, entry: &str) -> Self {
        match RemoteBase::parse(entry) {
            Some(base) => Self {
                // kustomize shows its placeholder for the clone's directory when there is no path.
                path: Some(clean(&base.directory))
                    .filter(|path| path != ".")
                    .unwrap_or("notCloned".to_owned()),
                repository: base.url,
                reference: base.reference.unwrap_or_default(),
                plugin: None,
            },
            None if self.path.is_empty() => Self {
                path: clean(entry),
                ..self.clone()
            },
            None => Self {
                path: clean(&format!("{}/{entry}", self.path)),
                ..self.clone()
            },
        }
    }

    /// The directory's kustomization file.
    pub fn of_file(directory: &Directory) -> Option<Self> {
        Some(
            directory
                .provenance
                .as_ref()?
                .join(directory.file.rsplit('/').next()?),
        )
    }

    /// A field of the directory's kustomization file, under the name of its plugin.
    pub fn of_field(directory: &Directory, kind: &str) -> Option<Self> {
        let file = Self::of_file(directory)?;
        Some(Self {
            plugin: Some([kind, "", ""].map(str::to_owned)),
            ..file
        })
    }

    pub fn of_plugin(config: &Resource) -> Option<Self> {
        let Id {
            kind,
            name,
            namespace,
            ..
        } = &config.id;
        let plugin = Some([kind, name, namespace].map(|text| text.to_string()));
        Some(Self {
            plugin,
            ..*config.provenance.clone()?
        })
    }

    fn to_yaml(&self) -> String {
        let line = |key: &str, value: &str| match value {
            "" => String::new(),
            _ => format!("{key}: {}\n", inline_string(value)),
        };
        let source = line("repo", &self.repository) + &line("ref", &self.reference);
        match &self.plugin {
            None => line("path", &self.path) + &source,
            Some([kind, name, namespace]) => [
                source,
                line("configuredIn", &self.path),
                "configuredBy:\n  apiVersion: builtin\n".to_owned(),
                line("  kind", kind),
                line("  name", name),
                line("  namespace", namespace),
            ]
            .concat(),
        }
    }

    /// Records on every object that this transformer has run, whether or not it changed anything.
    pub fn record_transformer(&self, resources: &mut Resources, listed: bool) -> Result<()> {
        let item = format!("- {}\n", self.to_yaml().trim_end().replace('\n', "\n  "));
        resources.edit_all(|resource| {
            resource.restring("annotations", |_| true)?;
            if resource.annotation(ORIGIN).is_none() {
                return resource.set_provenance(self);
            }
            if listed {
                let list = resource
                    .annotation(TRANSFORMATIONS)
                    .unwrap_or_default()
                    .to_owned()
                    + &item;
                resource.set_annotation(TRANSFORMATIONS, list.into())?;
            }
            Ok(())
        })
    }
}

impl Resource {
    pub fn set_provenance(&mut self, provenance: &Provenance) -> Result<()> {
        self.provenance = Some(Box::new(provenance.clone()));
        self.set_annotation(ORIGIN, provenance.to_yaml().into())
    }
}

/// Removes `.` and `..` where the text allows.
pub fn clean(path: &str) -> String {
    let rooted = path.starts_with('/');
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." if rooted || names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            name => names.push(name),
        }
    }
    match (rooted, names.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => ".".to_owned(),
        (false, path) => path,
    }
}
