//! A kustomization's directory, and the files that it may read from there.

use std::sync::Arc;

use manifest::tree::{Entry, join, resolve};
use manifest::{Diagnostic, Digest, Location, Tree};

use crate::documents::{Documents, Reading};
use crate::provenance::Provenance;
use crate::remote::{RemoteBase, is_http, redact};
use crate::spec::At;
use crate::{FILE_NAMES, LoadRestrictor, Options, ParseCache, Purpose, Remote, Result, fail};

#[derive(Clone)]
pub struct Directory<'a> {
    pub options: &'a Options,
    pub tree: &'a dyn Tree,
    /// The repository of the tree, unless that is the build's own.
    pub repository: Option<&'a RemoteBase>,
    /// Free of symlinks.
    pub path: String,
    /// The kustomization file, as diagnostics name it.
    pub file: Arc<str>,
    pub parent: Option<&'a Directory<'a>>,
    /// Set if the root has `buildMetadata`.
    pub provenance: Option<Provenance>,
    /// The namespace of the nearest kustomization that has one, for Helm.
    pub namespace: String,
}

/// A file that has been found and may be read.
pub struct File<'a> {
    /// As diagnostics name it.
    pub name: Arc<str>,
    content: Content<'a>,
    cache: &'a ParseCache,
}

enum Content<'a> {
    InTree(&'a dyn Tree, String),
    Fetched(Arc<[u8]>),
    Decrypted(Arc<[u8]>),
}

impl File<'_> {
    pub fn read(&self) -> Result<Arc<[u8]>> {
        match &self.content {
            Content::InTree(tree, path) => tree.read(path),
            Content::Fetched(bytes) | Content::Decrypted(bytes) => Ok(bytes.clone()),
        }
    }

    pub fn parse(&self, reading: Reading) -> Result<Arc<Documents>> {
        let parse = || {
            let parsed = Documents::parse(&self.read()?, 1, reading).map(Arc::new);
            parsed.map_err(|error| error.in_file(self.name.clone()))
        };
        let id = match &self.content {
            Content::InTree(tree, path) => tree.content_id(path)?,
            Content::Fetched(bytes) => Digest::of(bytes),
            // Other units share the cache, and it outlives the keys.
            Content::Decrypted(_) => return parse(),
        };
        if let Some(documents) = self.cache.get((id, reading)) {
            return Ok(documents);
        }
        let documents = parse()?;
        self.cache.insert((id, reading), documents.clone());
        Ok(documents)
    }

    pub fn settings(&self) -> Result<manifest::yaml::Node> {
        Ok(self.parse(Reading::Settings)?.first())
    }
}

impl<'a> Directory<'a> {
    pub fn locate<T>(&self, item: &At<T>) -> Location {
        Location::new(item.field.as_ref().unwrap_or(&self.file).clone(), item.line)
    }

    /// Says that an error comes from `item`: as its place, or else as a step on the way there.
    pub fn blame<T>(&self, item: &At<T>, error: Diagnostic) -> Diagnostic {
        let location = self.locate(item);
        match error.via.last().or(error.at.as_ref()) {
            None => error.at(location),
            // Line zero of a file is no more than a directory without a kustomization.
            Some(last)
                if last.file == location.file || (location.line == 0 && item.field.is_none()) =>
            {
                error
            }
            Some(_) => error.via(location),
        }
    }

    pub fn display(&self, path: &str) -> Arc<str> {
        match self.repository {
            Some(base) => format!("{}//{path}", redact(&base.url)).into(),
            None if self.options.absolute_paths => format!("/{path}").into(),
            None => path.into(),
        }
    }

    pub fn remote(&self, url: &str) -> Result<&'a dyn Remote> {
        self.options.remote.as_deref().ok_or_else(|| {
            Diagnostic::new(format!(
                "'{}' is remote, and remote bases are turned off",
                redact(url)
            ))
            .hint("copy it into the repository")
        })
    }

    pub fn fetch(&self, base: &RemoteBase) -> Result<Arc<dyn Tree>> {
        self.remote(&base.url)?
            .repository(&base.url, base.reference.as_deref())
    }

    /// The real path of `relative` and what is there.
    pub fn find(&self, relative: &str) -> Result<Option<(String, Entry)>> {
        let absolute_allowed = self.options.absolute_paths && self.repository.is_none();
        match join(&self.path, relative).filter(|_| absolute_allowed || !relative.starts_with('/'))
        {
            // Such a path is a patch that did not parse, and may hold a Secret.
            _ if relative.contains('\n') => fail("a path has several lines"),
            Some(path) => resolve(self.tree, &path),
            None => Err(
                Diagnostic::new(format!("'{}' leads out of the source", redact(relative)))
                    .hint("keep it inside the repository, and name it by a relative path"),
            ),
        }
    }

    pub fn file(&self, relative: &str) -> Result<File<'a>> {
        if is_http(relative) {
            return Ok(File {
                content: Content::Fetched(self.remote(relative)?.file(relative)?),
                name: redact(relative).into(),
                cache: &self.options.cache,
            });
        }
        match self.find(relative)? {
            Some((path, Entry::File)) => self.admit(relative, path),
            Some(_) => fail(format!(
                "'{relative}' is a directory, where a file is needed"
            )),
            None => Err(missing(relative)),
        }
    }

    /// Like [`Self::file`], for one that may be encrypted. As in Flux, remote ones stay so.
    pub fn plain_file(&self, relative: &str, purpose: Option<Purpose>) -> Result<File<'a>> {
        let mut file = self.file(relative)?;
        if let (Some(decrypter), Some(purpose)) = (&self.options.decrypter, purpose)
            && self.repository.is_none()
            && !is_http(relative)
            && let Some(plain) = decrypter.decrypt(&file.name, &file.read()?, purpose)?
        {
            file.content = Content::Decrypted(plain.into());
        }
        Ok(file)
    }

    /// Applies the load restrictor to the real `path` of a file.
    pub fn admit(&self, relative: &str, path: String) -> Result<File<'a>> {
        let restricted =
            self.options.load_restrictor == LoadRestrictor::RootOnly || self.repository.is_some();
        if restricted && !contains(&self.path, &path) {
            let message = format!("'{relative}' is not in or below the kustomization's directory");
            return Err(Diagnostic::new(message).hint(
                "name the directory that holds it, or pass --load-restrictor LoadRestrictionsNone",
            ));
        }
        Ok(File {
            name: self.display(&path),
            content: Content::InTree(self.tree, path),
            cache: &self.options.cache,
        })
    }

    pub fn kustomization_file(&self) -> Result<File<'a>> {
        let mut found = Vec::new();
        for name in FILE_NAMES {
            if let Some((path, Entry::File)) = self.find(name)? {
                found.push((name, path));
            }
        }
        let shown = self
            .path
            .rsplit('/')
            .next()
            .filter(|name| !name.is_empty())
            .unwrap_or(".");
        match found.as_slice() {
            [(name, path)] => self.admit(name, path.clone()),
            [] => Err(Diagnostic::new(format!(
                "the directory '{shown}' has no kustomization.yaml"
            ))
            .hint("add one, or name the directory's files one by one")),
            [(a, _), (b, _), ..] => Err(Diagnostic::new(format!(
                "the directory '{shown}' has both {a} and {b}"
            ))
            .hint("keep one")),
        }
    }

    /// This directory and those that led to it.
    pub fn trail(&self) -> impl Iterator<Item = &Directory<'a>> {
        std::iter::successors(Some(self), |directory| directory.parent)
    }

    /// Refuses a base that is, or holds, a directory on the way to it.
    pub fn check_cycle(&self, written: &str) -> Result<()> {
        let source = |directory: &Directory<'a>| {
            directory
                .repository
                .map(|base| (&base.url, &base.reference))
        };
        let mut earlier = self.trail().skip(1);
        if earlier.any(|above| source(above) == source(self) && contains(&self.path, &above.path)) {
            let message = format!(
                "'{}' makes a cycle: it is or holds a directory that led here",
                redact(written)
            );
            return Err(Diagnostic::new(message).hint("move the base beside its overlays"));
        }
        Ok(())
    }
}

pub fn missing(relative: &str) -> Diagnostic {
    Diagnostic::new(format!("'{}' does not exist", redact(relative)))
        .hint("paths start at the directory of the kustomization file")
}

fn contains(directory: &str, path: &str) -> bool {
    let rest = path.strip_prefix(directory);
    directory.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
