//! Finds the chart in a source's tree, and packs it for Helm.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use manifest::tree::{Entry, MemoryTree};
use manifest::{Diagnostic, Digest, Hasher, Location, Tree, yaml};
use serde_json::Value;

use super::values::read_map;

pub(super) const METADATA: &str = "Chart.yaml";
/// Helm refuses a larger chart too.
pub(super) const MAX_BYTES: u64 = 100 << 20;

/// Holds no file of the chart in memory.
#[derive(Clone)]
pub struct Chart {
    pub name: String,
    pub version: String,
    /// The version is not that of the tree.
    renumbered: bool,
    tree: Arc<dyn Tree>,
    /// Empty, or with `/` at its end.
    root: String,
}

/// A chart's content, by path from its root.
#[derive(Clone, Default)]
pub struct ChartFiles(pub(super) BTreeMap<String, Arc<[u8]>>);

impl Chart {
    /// The chart is the tree, or the first directory in it that is a chart.
    pub fn find(tree: Arc<dyn Tree>) -> Result<Self, Diagnostic> {
        let directories = tree.list("")?.into_iter();
        let directories = directories.filter(|(_, entry)| *entry == Entry::Directory);
        let mut roots =
            std::iter::once(String::new()).chain(directories.map(|(name, _)| name + "/"));
        let is_chart =
            |root: &String| tree.entry(&format!("{root}{METADATA}")) == Ok(Some(Entry::File));
        let root = roots.find(is_chart).ok_or_else(|| {
            Diagnostic::new(format!("the artifact has no {METADATA}"))
                .hint("check that the source points at a Helm chart, and selects its layer")
        })?;
        let path = format!("{root}{METADATA}");
        let metadata = read_map(&tree.read(&path)?, &path)?;
        let field =
            |name: &str| match &metadata[name] {
                Value::String(text) if !text.is_empty() => Ok(text.clone()),
                Value::Number(number) => Ok(number.to_string()),
                _ => Err(Diagnostic::new(format!("the chart has no {name}"))
                    .at(Location::new(&*path, 0))),
            };
        Ok(Self {
            name: field("name")?,
            version: field("version")?,
            renumbered: false,
            tree,
            root,
        })
    }

    /// Replaces what follows the `+` of the version, and drops a `v` before it.
    #[must_use]
    pub fn with_build(self, build: &str) -> Self {
        let version = format!("{}+{build}", Self::precedence(&self.version));
        Self {
            version,
            renumbered: true,
            ..self
        }
    }

    /// A version in full, without its build: `v1.2+a` gives `1.2.0`.
    pub fn precedence(version: &str) -> String {
        let version = version.split('+').next().unwrap_or_default();
        let version = version.strip_prefix('v').unwrap_or(version);
        let (core, prerelease) = version.split_at(version.find('-').unwrap_or(version.len()));
        let padding = ".0".repeat(2_usize.saturating_sub(core.matches('.').count()));
        format!("{core}{padding}{prerelease}")
    }

    pub fn files(&self) -> Result<ChartFiles, Diagnostic> {
        let (mut files, mut size) = (BTreeMap::new(), 0);
        let mut directories = vec![self.root.clone()];
        while let Some(directory) = directories.pop() {
            for (name, entry) in self.tree.list(directory.trim_end_matches('/'))? {
                let path = format!("{directory}{name}");
                match entry {
                    Entry::Directory => directories.push(path + "/"),
                    Entry::Symlink(_) => {}
                    Entry::File => {
                        let content = self.tree.read(&path)?;
                        size += content.len() as u64;
                        if size > MAX_BYTES {
                            return Err(too_large());
                        }
                        files.insert(path[self.root.len()..].to_owned(), content);
                    }
                }
            }
        }
        if let Some(content) = files.get_mut(METADATA).filter(|_| self.renumbered) {
            let mut metadata = read_map(content, METADATA)?;
            metadata["version"] = self.version.as_str().into();
            *content = yaml::to_string(&metadata).into_bytes().into();
        }
        Ok(ChartFiles(files))
    }
}

pub(super) fn too_large() -> Diagnostic {
    Diagnostic::new(format!("the chart is larger than {} MiB", MAX_BYTES >> 20))
}

impl ChartFiles {
    pub(crate) fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.values().map(|content| content.len() as u64).sum()
    }

    /// `size` counts the chart's bytes.
    pub(crate) fn add(
        &mut self,
        path: String,
        content: Arc<[u8]>,
        size: &mut u64,
    ) -> Result<(), Diagnostic> {
        *size += content.len() as u64;
        self.0.insert(path, content);
        if *size > MAX_BYTES {
            return Err(too_large());
        }
        Ok(())
    }

    pub(crate) fn add_subchart(
        &mut self,
        directory: &str,
        subchart: Self,
        size: &mut u64,
    ) -> Result<(), Diagnostic> {
        let mut files = subchart.0.into_iter();
        files.try_for_each(|(path, content)| {
            self.add(format!("charts/{directory}/{path}"), content, size)
        })
    }

    pub(crate) fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for (path, content) in &self.0 {
            hasher.part(path).part(content);
        }
        hasher.finish()
    }

    pub(crate) fn into_tree(self) -> MemoryTree {
        let mut tree = MemoryTree::default();
        for (path, content) in self.0 {
            tree.add_file(&path, content);
        }
        tree
    }

    /// An archive and not a directory, to which Helm would apply `.helmignore` once more.
    pub fn pack(&self, into: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(into, Compression::none()));
        for (path, content) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("chart/{path}"), &**content)?;
        }
        archive.into_inner()?.finish()?.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_goes_into_the_version_and_the_packed_chart() {
        let tree = MemoryTree::from_files([
            ("web/Chart.yaml", "name: web\nversion: v1.2-rc.1+old\n"),
            ("web/templates/a.yaml", "a"),
        ]);
        let chart = Chart::find(Arc::new(tree)).unwrap().with_build("0a1b");
        assert_eq!((&*chart.name, &*chart.version), ("web", "1.2.0-rc.1+0a1b"));
        let files = chart.files().unwrap().0;
        assert_eq!(
            files.keys().collect::<Vec<_>>(),
            ["Chart.yaml", "templates/a.yaml"]
        );
        assert_eq!(&*files[METADATA], b"name: web\nversion: 1.2.0-rc.1+0a1b\n");
    }

    #[test]
    fn what_is_no_chart_is_refused() {
        for (path, text, cause) in [
            ("a.yaml", "", "has no Chart.yaml"),
            ("Chart.yaml", "name: a", "has no version"),
            ("Chart.yaml", "- a", "not a map"),
        ] {
            let error = Chart::find(Arc::new(MemoryTree::from_files([(path, text)])));
            assert!(error.err().unwrap().to_string().contains(cause), "{cause}");
        }
    }
}
