//! The corpus: real repositories and test cases, unpacked once into the cache.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use manifest::Hasher;

use super::process::workspace;

const ARCHIVES: [&str; 2] = ["kustomize-cases.tar.gz", "repos.tar.gz"];

#[derive(clap::Args)]
pub struct Location {
    /// The directory with TARGETS.tsv and the archives [default: ../shared/corpus]
    #[arg(long, env = "HAWSER_CORPUS")]
    corpus: Option<PathBuf>,
}

pub struct Corpus {
    /// Belongs to this content of the archives, and holds them under `files`.
    pub cache: PathBuf,
    pub roots: Vec<Root>,
}

pub struct Root {
    pub name: String,
    pub builds: bool,
    /// The flags and the directory.
    pub arguments: Vec<String>,
}

impl Location {
    pub fn open(&self) -> Result<Corpus> {
        let source = self
            .corpus
            .clone()
            .unwrap_or_else(|| workspace().join("../shared/corpus"));
        let read = |name: &str| {
            fs::read(source.join(name))
                .with_context(|| format!("cannot read {}", source.join(name).display()))
        };
        let targets = String::from_utf8(read("TARGETS.tsv")?)?;
        let archives = ARCHIVES.map(read).into_iter().collect::<Result<Vec<_>>>()?;
        let digest = archives
            .iter()
            .fold(Hasher::default().part(&targets), Hasher::part)
            .finish();
        let cache = tools::cache_dir()?
            .join("corpus")
            .join(&digest.to_string()[..16]);
        if !cache.join("files").exists() {
            unpack(&archives, &cache)?;
        }
        let roots = targets
            .lines()
            .skip(1)
            .map(|row| root(row, &cache.join("files")))
            .collect::<Result<_>>()?;
        Ok(Corpus { cache, roots })
    }
}

/// An interrupted run leaves nothing that looks complete.
fn unpack(archives: &[Vec<u8>], cache: &Path) -> Result<()> {
    fs::create_dir_all(cache)?;
    let staging = tempfile::tempdir_in(cache)?;
    let files = staging.path().join("files");
    for archive in archives {
        tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).unpack(&files)?;
    }
    match fs::rename(files, cache.join("files")) {
        Err(error) if !cache.join("files").exists() => Err(error.into()),
        _ => Ok(()),
    }
}

fn root(row: &str, files: &Path) -> Result<Root> {
    let [_, name, result, _, flags] = row.split('\t').collect::<Vec<_>>()[..] else {
        bail!("TARGETS.tsv has a row without five columns: {row}");
    };
    let mut arguments: Vec<String> = flags
        .split(' ')
        .filter(|flag| *flag != "-")
        .map(str::to_owned)
        .collect();
    arguments.push(files.join(name).display().to_string());
    Ok(Root {
        name: name.to_owned(),
        builds: result == "builds",
        arguments,
    })
}
