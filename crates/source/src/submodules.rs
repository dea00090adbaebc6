//! Fills in submodules, each from the mirror of its own URL.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gix::ObjectId;
use gix::config::file::Metadata;

use crate::files::{Directory, Node, below};
use crate::poll::Origin;
use crate::snapshot::{Checkout, History};
use crate::url::GitUrl;
use crate::{Git, SourceError};

const MAX_NESTING: usize = 10;
const MAX_SUBMODULES: usize = 256;

/// The root of `top` with every submodule that overlaps the `sparse` directories, if there are any.
pub(crate) async fn fill(
    git: &Git,
    top: &Arc<Checkout>,
    sparse: &[String],
    deadline: Duration,
) -> Result<Arc<Directory>, SourceError> {
    let mut root = top.root.clone();
    let mut pending = vec![(String::new(), top.clone(), 0)];
    let mut count = 0;
    while let Some((prefix, parent, nesting)) = pending.pop() {
        let Some(history) = parent
            .history
            .as_ref()
            .filter(|_| parent.root.totals.has_submodule)
        else {
            continue;
        };
        // Like git, go by `.gitmodules`: a commit that it does not list stays an empty directory.
        for (path, url) in declared(&parent.root)? {
            let Some(Node::Submodule(id)) = parent.root.node(&path) else {
                continue;
            };
            let path = below(&prefix, &path);
            let overlaps = |kept: &String| is_within(kept, &path) || is_within(&path, kept);
            if !sparse.is_empty() && !sparse.iter().any(overlaps) {
                continue;
            }
            count += 1;
            if nesting == MAX_NESTING || count > MAX_SUBMODULES {
                return Err(SourceError::too_large(format!(
                    "submodules pass the limit of {MAX_SUBMODULES} in all or {MAX_NESTING} inside each other"
                )));
            }
            let checkout = check_out(git, history, &url, id, deadline).await;
            let checkout =
                checkout.map_err(|error| error.context(format_args!("submodule '{path}'")))?;
            root = root.with(&path, Node::Directory(checkout.root.clone()))?;
            pending.push((path, checkout, nesting + 1));
        }
    }
    Ok(root)
}

fn is_within(path: &str, directory: &str) -> bool {
    let rest = path.strip_prefix(directory);
    directory.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The path and URL of each submodule, sorted by path.
fn declared(root: &Directory) -> Result<Vec<(String, String)>, SourceError> {
    let Some(Node::File(file)) = root.child(".gitmodules") else {
        return Ok(Vec::new());
    };
    let bytes = file.read_settings(".gitmodules")?;
    // The parser's message quotes the file, whose URLs may hold passwords.
    let config =
        gix::config::File::from_bytes_no_includes(&bytes, Metadata::api(), Default::default())
            .map_err(|_| {
                SourceError::git(".gitmodules is not valid; check it with `git submodule status`")
            })?;
    let sections = config.sections_by_name("submodule").into_iter().flatten();
    let urls: HashMap<_, _> = sections
        .filter_map(|section| {
            let path = manifest::tree::join("", &section.value("path")?.to_string())?;
            Some((path, section.value("url")?.to_string()))
        })
        .collect();
    let mut declared = Vec::from_iter(urls);
    declared.sort();
    Ok(declared)
}

async fn check_out(
    git: &Git,
    parent: &History,
    text: &str,
    id: ObjectId,
    deadline: Duration,
) -> Result<Arc<Checkout>, SourceError> {
    let text = match text.starts_with("./") || text.starts_with("../") {
        true => (parent.url.join(text).map(|url| url.to_string()))
            .ok_or_else(|| SourceError::git("its relative URL leads nowhere"))?,
        false => text.to_owned(),
    };
    // The parent's URL is fine, so a bad one here must not count as an invalid request.
    let (url, _) = GitUrl::parse(&text).map_err(|error| SourceError::git(error.message))?;
    if matches!(url, GitUrl::Local(_)) && !matches!(parent.url, GitUrl::Local(_)) {
        return Err(SourceError::git(
            "a remote repository may not name a local path",
        ));
    }
    let credentials = match parent.url.same_server(&url) {
        true => parent.credentials.clone(),
        false => parent.credentials.for_another_server(&url),
    };
    let poll = git.with_poll(git.remote(&text, credentials)?, |poll| {
        poll.touch();
        poll.clone()
    })?;
    let Origin::Mirror(mirror) = &poll.origin else {
        return Err(SourceError::git("it has no mirror"));
    };
    let mut mirror = mirror.lock().await;
    let checkout = mirror.commit(id, deadline).await;
    mirror.tidy(git.options().keep_unused).await;
    checkout
}
