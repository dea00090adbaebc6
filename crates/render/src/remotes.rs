//! Remote bases and files, as inputs that the caller fetches.
//!
//! A render never waits for the network. If it asks for something that its inputs lack, its read
//! set says so, and the caller fetches that and renders again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use manifest::{Diagnostic, Digest, Tree};

/// Has no `Debug`, because a URL may hold a password.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remote {
    /// No reference stands for `HEAD`.
    Repository {
        url: String,
        reference: Option<String>,
    },
    File {
        url: String,
    },
}

impl Remote {
    /// Whether its content can never change.
    pub fn is_pinned(&self) -> bool {
        let Self::Repository {
            reference: Some(reference),
            ..
        } = self
        else {
            return false;
        };
        reference.len() == 40 && reference.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

#[derive(Clone)]
pub enum Fetched {
    /// The digest names the tree's content.
    Tree(Arc<dyn Tree>, Digest),
    File(Arc<[u8]>, Digest),
    Failed(String),
}

impl Fetched {
    pub fn digest(&self) -> Digest {
        match self {
            Self::Tree(_, digest) | Self::File(_, digest) => *digest,
            Self::Failed(cause) => Digest::of(format!("failed: {cause}")),
        }
    }
}

pub type Remotes = BTreeMap<Remote, Fetched>;

/// Answers one build from what has been fetched, and notes the questions.
pub(crate) struct Answers {
    fetched: Remotes,
    asked: Mutex<(BTreeSet<Remote>, bool)>,
}

impl Answers {
    pub fn from(fetched: Remotes) -> Self {
        Self {
            fetched,
            asked: Mutex::default(),
        }
    }

    pub fn asked(&self) -> Vec<Remote> {
        self.asked
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .iter()
            .cloned()
            .collect()
    }

    fn ask(&self, remote: Remote) -> Option<&Fetched> {
        let answer = self.fetched.get(&remote);
        let (asked, guessing) = &mut *self.asked.lock().unwrap_or_else(PoisonError::into_inner);
        // What a build tries after a missing answer is a fallback that it may never need.
        if !*guessing {
            asked.insert(remote);
            *guessing = answer.is_none();
        }
        answer
    }
}

fn unavailable(answer: Option<&Fetched>) -> Diagnostic {
    Diagnostic::new(match answer {
        Some(Fetched::Failed(cause)) => cause,
        _ => "it has not been fetched",
    })
}

impl kustomize::Remote for Answers {
    fn repository(&self, url: &str, reference: Option<&str>) -> Result<Arc<dyn Tree>, Diagnostic> {
        match self.ask(Remote::Repository {
            url: url.to_owned(),
            reference: reference.map(str::to_owned),
        }) {
            Some(Fetched::Tree(tree, _)) => Ok(tree.clone()),
            other => Err(unavailable(other)),
        }
    }

    fn file(&self, url: &str) -> Result<Arc<[u8]>, Diagnostic> {
        match self.ask(Remote::File {
            url: url.to_owned(),
        }) {
            Some(Fetched::File(content, _)) => Ok(content.clone()),
            other => Err(unavailable(other)),
        }
    }
}
