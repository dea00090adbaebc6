//! Copies a working tree whenever it has changed and come to rest.
//!
//! A copy counts only if the listings before and after it agree, with a pause between them, so it
//! never holds half of a save or a `git checkout`. Unchanged files are not read again.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gix::ObjectId;
use gix::hash::Kind::Sha1;
use gix::objs::Kind::Blob;
use parking_lot::Mutex;

use super::activity::Activity;
use super::listing::{Listing, Stamp};
use super::{branch, git_directory};
use crate::files::{Content, Directory, File, Frozen, Node};
use crate::limits::Size;
use crate::snapshot::Checkout;
use crate::transport::{local_git, run};
use crate::{Limits, SourceError, blocking};

const TICK: Duration = Duration::from_millis(200);
const TICK_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// Without a sign of activity, checks are this many times their own cost apart.
const IDLE_RATIO: u32 = 50;
const MAX_IDLE_GAP: Duration = Duration::from_secs(3);
const QUIET_TIME: Duration = Duration::from_millis(100);
/// After this long, files that never rest are taken as they are.
const MAX_WAIT: Duration = Duration::from_secs(3);

pub(crate) struct Scanner {
    root: PathBuf,
    state_dir: PathBuf,
    limits: Limits,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last: Option<(Listing, Arc<Checkout>)>,
    copies: HashMap<PathBuf, (Stamp, Node)>,
    activity: Activity,
    next_check: Option<Instant>,
}

impl Scanner {
    pub fn new(root: PathBuf, state_dir: PathBuf, limits: Limits) -> Self {
        Self {
            root: root.canonicalize().unwrap_or(root),
            state_dir,
            limits,
            state: Mutex::default(),
        }
    }

    /// How long to wait before the next look.
    pub fn pause(failing: bool) -> Duration {
        if failing { TICK_AFTER_FAILURE } else { TICK }
    }

    /// A look that somebody `asked` for always checks the files.
    pub async fn look(self: &Arc<Self>, asked: bool) -> Result<Arc<Checkout>, SourceError> {
        let this = self.clone();
        match blocking(move || Ok(this.unchanged(asked))).await? {
            Some(checkout) => Ok(checkout),
            None => self
                .copy_when_quiet()
                .await
                .map_err(|error| error.context(self.root.display())),
        }
    }

    async fn copy_when_quiet(self: &Arc<Self>) -> Result<Arc<Checkout>, SourceError> {
        let start = Instant::now();
        loop {
            let git_directory = git_directory(&self.root);
            let index = git_directory
                .as_ref()
                .map(|directory| directory.join("index"));
            let index = index.map(|path| (Stamp::of(&path), path));
            let tracked = self.tracked(git_directory.as_deref()).await?;
            let (this, patient) = (self.clone(), start.elapsed() < MAX_WAIT);
            let copy = move || this.copy_if_quiet(git_directory, index, &tracked, patient);
            if let Some(checkout) = blocking(copy).await? {
                return Ok(checkout);
            }
        }
    }

    fn unchanged(&self, asked: bool) -> Option<Arc<Checkout>> {
        let (mut state, start) = (self.state.lock(), Instant::now());
        if state.activity.take() || asked || state.next_check.is_none_or(|due| due <= start) {
            state.last.take_if(|(listing, _)| !listing.is_current());
            state.next_check = Some(start + (start.elapsed() * IDLE_RATIO).min(MAX_IDLE_GAP));
        }
        state.last.as_ref().map(|(_, checkout)| checkout.clone())
    }

    async fn tracked(&self, git_directory: Option<&Path>) -> Result<Vec<PathBuf>, SourceError> {
        let Some(git_directory) = git_directory else {
            return Ok(Vec::new());
        };
        let git = local_git()
            .current_dir(&self.root)
            .env("GIT_DIR", git_directory);
        // The repository's own configuration could name a program to run.
        let names = run(git.args(["-c", "core.fsmonitor=false", "ls-files", "-z"])).await?;
        let names = names
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty());
        Ok(names
            .map(|name| self.root.join(OsStr::from_bytes(name)))
            .collect())
    }

    /// `index` is the stamp that Git's index had before `tracked` was read from it.
    fn copy_if_quiet(
        &self,
        git_directory: Option<PathBuf>,
        index: Option<(Option<Stamp>, PathBuf)>,
        tracked: &[PathBuf],
        patient: bool,
    ) -> Result<Option<Arc<Checkout>>, SourceError> {
        let git_directory = git_directory.as_deref();
        let list = || {
            Listing::of(
                &self.root,
                git_directory,
                tracked,
                &self.state_dir,
                &self.limits,
            )
        };
        let before = list()?;
        self.check_size(&before)?;
        // Also outlasts the clock's tick, so that any later write gets another stamp.
        std::thread::sleep(QUIET_TIME);
        let mut state = self.state.lock();
        state
            .copies
            .retain(|path, (stamp, _)| before.files.get(path) == Some(stamp));
        for (path, stamp) in &before.files {
            if !state.copies.contains_key(path) {
                state
                    .copies
                    .insert(path.clone(), (*stamp, self.copy(path, stamp)));
            }
        }
        let branch = branch(git_directory);
        let after = list()?;
        let busy = git_directory.is_some_and(|directory| directory.join("index.lock").exists());
        let same_index = index.is_none_or(|(stamp, path)| Stamp::of(&path) == stamp);
        // Directories are left out here: ignored files that come and go change their stamps.
        let restless = after.first_difference(&before);
        if patient && (busy || !same_index || restless.is_some()) {
            return Ok(None);
        }
        let warning = restless.map(|path| {
            let path = path.strip_prefix(&self.root).unwrap_or(path).display();
            format!("'{path}' keeps changing and may be incomplete; add it to .gitignore")
        });
        let root = self.assemble(&state.copies);
        let checkout = Arc::new(Checkout {
            revision: format!("{branch}@sha1:{}", &root.digest.to_string()[..40]),
            root,
            warnings: warning.into_iter().collect(),
            history: None,
        });
        state
            .activity
            .watch(git_directory.into_iter().chain(before.directories()));
        state.next_check = None;
        // The earlier stamps, so that whatever happened since shows in the next check.
        state.last = Some((before, checkout.clone()));
        Ok(Some(checkout))
    }

    fn check_size(&self, listing: &Listing) -> Result<(), SourceError> {
        let sizes = listing.files.values().map(|stamp| stamp.size);
        let copied: u64 = sizes.filter(|size| *size <= self.limits.file_bytes).sum();
        if copied > self.limits.source_bytes {
            return Err(SourceError::too_large(format!(
                "the files add up to more than the limit of {}; add what is not needed to .gitignore",
                Size(self.limits.source_bytes)
            )));
        }
        Ok(())
    }

    fn copy(&self, path: &Path, stamp: &Stamp) -> Node {
        let file = |id, content| {
            Node::File(File {
                id,
                size: stamp.size,
                executable: stamp.mode & 0o100 != 0,
                content,
            })
        };
        let copied = || -> std::io::Result<Node> {
            if stamp.is_symlink() {
                return Ok(Node::Symlink(
                    std::fs::read_link(path)?.to_string_lossy().into(),
                ));
            }
            if stamp.size > self.limits.file_bytes {
                return Err(std::io::ErrorKind::FileTooLarge.into());
            }
            let bytes = Frozen::of(path, &self.state_dir)?;
            let id = gix::objs::compute_hash(Sha1, Blob, &bytes);
            let id = id.map_err(|cause| std::io::Error::other(cause.to_string()))?;
            Ok(file(id, Content::Copied(bytes)))
        };
        copied().unwrap_or_else(|cause| {
            file(
                ObjectId::null(Sha1),
                Content::Unavailable(cause.to_string().into()),
            )
        })
    }

    fn assemble(&self, copies: &HashMap<PathBuf, (Stamp, Node)>) -> Arc<Directory> {
        let mut directories: BTreeMap<&Path, Vec<(Arc<str>, Node)>> = BTreeMap::new();
        let files = copies
            .iter()
            .map(|(path, (_, node))| (path.as_path(), node.clone()));
        let mut pending: Vec<_> = files.collect();
        loop {
            for (path, node) in pending.drain(..) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let parent = path.parent().unwrap_or(&self.root);
                directories
                    .entry(parent)
                    .or_default()
                    .push((name.into(), node));
            }
            // A directory sorts before all that is in it, so the last one is complete.
            match directories.pop_last() {
                Some((path, entries)) if path != self.root => {
                    pending.push((path, Node::Directory(Directory::new(entries))));
                }
                root => {
                    return Directory::new(root.map(|(_, entries)| entries).unwrap_or_default());
                }
            }
        }
    }
}
