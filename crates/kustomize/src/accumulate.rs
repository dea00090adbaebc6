//! Walks the kustomizations. Each gathers its resources, runs its generators, lets its components
//! work on the result, and then transforms it.

use std::sync::Arc;

use manifest::tree::{Entry, join, resolve};
use manifest::{Diagnostic, Location, Tree};

use crate::directory::{Directory, File, missing};
use crate::documents::{Documents, Reading};
use crate::fields::Config;
use crate::limits::{Budget, MAX_OVERLAY_DEPTH};
use crate::provenance::Provenance;
use crate::remote::{RemoteBase, is_http, redact};
use crate::resource::Resource;
use crate::resources::Resources;
use crate::schema::Schemas;
use crate::select::Patterns;
use crate::spec::{At, Kustomization};
use crate::transform::vars::Vars;
use crate::{Options, Result, RootEdit, fail};

/// What all directories of one build share.
#[derive(Default)]
pub struct Build {
    pub schemas: Schemas,
    pub budget: Budget,
    pub patterns: Patterns,
    pub warnings: Vec<Diagnostic>,
    /// The root asks for `transformerAnnotations`.
    pub lists_transformers: bool,
}

/// What a kustomization hands to the one that named it.
#[derive(Default)]
pub struct Gathered {
    pub resources: Resources,
    pub config: Config,
    pub vars: Vars,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Base,
    Component,
}

/// What an entry of `resources` or `components` turned out to be.
enum Found<'a> {
    Objects(Arc<str>, Arc<Documents>),
    Directory(String),
    Repository(&'a RemoteBase, Arc<dyn Tree>),
}

pub fn run(
    tree: &dyn Tree,
    directory: &str,
    options: &Options,
) -> Result<(Vec<Resource>, Vec<Diagnostic>)> {
    let mut root = Directory {
        options,
        tree,
        repository: None,
        path: String::new(),
        file: "".into(),
        parent: None,
        provenance: None,
        namespace: String::new(),
    };
    let base = RemoteBase::parse(directory).filter(|_| options.edit_root.is_none());
    let fetched;
    if let Some(base) = &base {
        fetched = root.fetch(base)?;
        (root.tree, root.repository) = (&*fetched, Some(base));
    }
    root.path = real_directory(
        root.tree,
        base.as_ref().map_or(directory, |base| &base.directory),
    )?;

    let mut build = Build::default();
    let mut kustomization = build.open(&mut root, options.edit_root.as_ref())?;
    if let Some(commands) = &options.commands {
        kustomization.run(commands)?;
    }
    root.provenance = (!kustomization.build_metadata.is_empty()).then(Provenance::default);
    build.lists_transformers = kustomization.wants("transformerAnnotations");
    let mut gathered = Gathered::default();
    build.kustomize(&root, &kustomization, &mut gathered)?;
    let resources = build.finish(&root, &kustomization, gathered)?;
    Ok((resources, build.warnings))
}

fn real_directory(tree: &dyn Tree, path: &str) -> Result<String> {
    let Some(clean) = join("", path) else {
        return fail(format!("'{path}' leads out of the source"));
    };
    match resolve(tree, &clean)? {
        Some((real, Entry::Directory)) => Ok(real),
        Some(_) => fail(format!("'{path}' is a file, where a directory is needed")),
        None => fail(format!("the directory '{path}' does not exist")),
    }
}

fn find<'a>(
    directory: &Directory,
    entry: &str,
    base: Option<&'a RemoteBase>,
    role: Role,
) -> Result<Found<'a>> {
    let objects = |file: File| {
        Ok(Found::Objects(
            file.name.clone(),
            file.parse(Reading::Objects)?,
        ))
    };
    let repository = |base: &'a RemoteBase| Ok(Found::Repository(base, directory.fetch(base)?));
    if is_http(entry) && role == Role::Base {
        // Only trying tells a file from a repository. The likelier one gives the error.
        let file = || objects(directory.file(entry)?);
        let is_manifest = [".yaml", ".yml", ".json"]
            .iter()
            .any(|end| redact(entry).ends_with(end));
        return match base {
            None => file(),
            Some(base) if is_manifest => {
                file().or_else(|error| repository(base).map_err(|_: Diagnostic| error))
            }
            Some(base) if base.explicit => {
                repository(base).or_else(|error| file().map_err(|_| error))
            }
            Some(base) => file().or_else(|_| repository(base)),
        };
    }
    match (directory.find(entry), base) {
        (Ok(Some((path, Entry::File))), _) if role == Role::Base => {
            objects(directory.admit(entry, path)?)
        }
        (_, Some(base)) => repository(base),
        (Ok(Some((_, Entry::Directory))), _) if entry.is_empty() || entry.starts_with('/') => {
            fail(format!("'{entry}' is not a relative path to a directory"))
        }
        (Ok(Some((path, Entry::Directory))), _) => Ok(Found::Directory(path)),
        (Ok(Some(_)), _) => fail(format!("'{entry}' is a file, where a directory is needed")),
        (Ok(None), _) => Err(missing(entry)),
        (Err(error), _) => Err(error),
    }
}

impl Build {
    pub fn warn(&mut self, warning: Diagnostic) {
        if self.warnings.len() < 100 && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn kustomize(
        &mut self,
        directory: &Directory,
        kustomization: &Kustomization,
        gathered: &mut Gathered,
    ) -> Result<()> {
        self.gather(directory, &kustomization.resources, gathered)?;
        gathered.config.extend(directory, kustomization)?;
        self.generate(directory, kustomization, &mut gathered.resources)?;
        for entry in &kustomization.components {
            self.include(directory, entry, Role::Component, gathered)
                .map_err(|error| directory.blame(entry, error))?;
        }
        self.transform(directory, kustomization, gathered)?;
        for var in &kustomization.vars {
            let declared =
                gathered
                    .vars
                    .declare(var, directory.locate(var), &mut gathered.resources);
            declared.map_err(|error| directory.blame(var, error))?;
        }
        Ok(())
    }

    /// Adds the objects of each entry, which is a file, a directory or a URL.
    pub fn gather(
        &mut self,
        directory: &Directory,
        entries: &[At<String>],
        gathered: &mut Gathered,
    ) -> Result<()> {
        gathered.resources.use_schema(self.schemas.current());
        for entry in entries {
            self.include(directory, entry, Role::Base, gathered)
                .map_err(|error| directory.blame(entry, error))?;
        }
        Ok(())
    }

    fn include(
        &mut self,
        parent: &Directory,
        entry: &str,
        role: Role,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let base = RemoteBase::parse(entry);
        let found = find(parent, entry, base.as_ref(), role)?;
        let provenance = parent.provenance.as_ref().map(|above| above.join(entry));
        let (tree, repository, path) = match &found {
            Found::Objects(file, documents) => {
                return self.add_objects(documents, file, provenance, &mut gathered.resources);
            }
            Found::Directory(path) => (parent.tree, parent.repository, path.clone()),
            Found::Repository(base, tree) => (
                &**tree,
                Some(*base),
                real_directory(&**tree, &base.directory)?,
            ),
        };
        let child = Directory {
            tree,
            repository,
            path,
            provenance,
            parent: Some(parent),
            ..parent.clone()
        };
        self.descend(child, entry, role, gathered)
    }

    pub fn add_objects(
        &mut self,
        documents: &Documents,
        file: &Arc<str>,
        provenance: Option<Provenance>,
        resources: &mut Resources,
    ) -> Result<()> {
        self.budget.load(documents.bytes)?;
        self.budget.add_objects(documents.nodes.len())?;
        for node in &documents.nodes {
            let mut resource =
                Resource::new(node.clone(), Location::new(file.clone(), node.line()));
            resource.reread_history()?;
            self.schemas.notice(&resource.id);
            if let Some(provenance) = &provenance {
                resource.set_provenance(provenance)?;
            }
            resources.push(resource)?;
        }
        Ok(())
    }

    fn descend(
        &mut self,
        mut directory: Directory,
        entry: &str,
        role: Role,
        gathered: &mut Gathered,
    ) -> Result<()> {
        directory.check_cycle(entry)?;
        if directory.trail().count() > MAX_OVERLAY_DEPTH {
            return fail(format!(
                "overlays nest deeper than {MAX_OVERLAY_DEPTH} levels"
            ));
        }
        let kustomization = self.open(&mut directory, None)?;
        let mut inner = Gathered::default();
        let misplaced = |what: &str, hint: &str| {
            Err(Diagnostic::new(format!("'{}' {what}", redact(entry))).hint(hint))
        };
        match (role, kustomization.is_component()) {
            (Role::Base, false) => {}
            (Role::Component, true) => std::mem::swap(&mut inner, gathered),
            (Role::Base, true) => return misplaced("is a Component", "list it under components"),
            (Role::Component, false) => {
                return misplaced("is not a Component", "list it under resources");
            }
        }
        self.kustomize(&directory, &kustomization, &mut inner)?;
        gathered.resources.use_schema(self.schemas.current());
        gathered.resources.append(inner.resources)?;
        gathered.config.merge(&inner.config)?;
        gathered.vars.append(inner.vars)
    }

    /// Reads the directory's kustomization file, and the schema that it names.
    fn open(
        &mut self,
        directory: &mut Directory,
        edit: Option<&RootEdit>,
    ) -> Result<Box<Kustomization>> {
        self.budget.enter_directory()?;
        let mut kustomization = Box::<Kustomization>::default();
        if edit.is_some_and(|edit| edit.generated_resources.is_some()) {
            directory.file = join(&directory.path, crate::FILE_NAMES[0])
                .unwrap_or_default()
                .into();
        } else {
            let file = directory.kustomization_file()?;
            directory.file = file.name.clone();
            let documents = file.parse(Reading::Settings)?;
            self.budget.load(documents.bytes)?;
            let mut warnings = Vec::new();
            *kustomization = Kustomization::read(&documents.first(), edit.is_some(), &mut warnings)
                .map_err(|error| error.in_file(&file.name))?;
            warnings
                .into_iter()
                .for_each(|warning| self.warn(warning.in_file(&file.name)));
        }
        if let Some(edit) = edit {
            kustomization.edit(edit)?;
            self.schemas.load_built_in();
        }
        if !kustomization.namespace.is_empty() {
            directory
                .namespace
                .clone_from(&kustomization.namespace.value);
        }
        let openapi = &kustomization.openapi;
        self.schemas
            .choose(directory, openapi)
            .map_err(|error| directory.blame(openapi, error))?;
        Ok(kustomization)
    }
}
