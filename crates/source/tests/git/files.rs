//! What a snapshot shows: the tree, exclusions, limits, and single downloads.

use std::io::Write;

use hawser_source::{GitRequest, Limits, SourceErrorKind};
use manifest::tree::Entry;
use testkit::Repository;
use testkit::http::{Response, Server};

use crate::support::*;

#[tokio::test]
async fn the_tree_shows_what_git_holds_to_many_threads() {
    let (world, repository) = (World::new(), Repository::start());
    // Git sorts `a.b` before the directory `a`.
    repository
        .write("a.b", "same")
        .write("a/c", "same")
        .write("ü ber", "")
        .symlink("link", "a/c")
        .commit("Files");
    let tree = world.fetch(main_at(repository.url())).await.tree;
    let link = Entry::Symlink("a/c".to_owned());
    let listed = [
        ("a", Entry::Directory),
        ("a.b", Entry::File),
        ("link", link),
        ("ü ber", Entry::File),
    ];
    assert_eq!(
        tree.list("").unwrap(),
        listed.map(|(name, entry)| (name.to_owned(), entry))
    );
    assert_eq!(tree.entry("").unwrap(), Some(Entry::Directory));
    for missing in ["b", "a/c/d", "link/c"] {
        assert_eq!(tree.entry(missing).unwrap(), None);
    }
    assert!(tree.read("a").is_err() && tree.read("link").is_err() && tree.list("a.b").is_err());
    let blob = repository.git(&["rev-parse", "HEAD:a/c"]);
    assert!(
        tree.content_id("a.b")
            .unwrap()
            .to_string()
            .starts_with(&blob)
    );
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..200).for_each(|_| assert_eq!(&*tree.read("a/c").unwrap(), b"same")));
        }
    });
}

#[tokio::test]
async fn exclusions_are_fluxs() {
    let (world, repository) = (World::new(), Repository::start());
    for path in [
        ".github/ci",
        ".gitignore",
        "app/.sops.yaml",
        "app/a.yaml",
        "app/sub/b.yaml",
        "c.md",
        "logo.png",
    ] {
        repository.write(path, "");
    }
    repository.commit("Files");
    let shown = async |ignore: &str| {
        let request = GitRequest {
            ignore: Some(ignore.to_owned()),
            ..main_at(repository.url())
        };
        paths(&world.fetch(request).await)
    };
    for (case, ignore, want) in [
        (
            "defaults",
            "# no rule\n\n",
            "app/a.yaml app/sub/b.yaml c.md",
        ),
        (
            "any rule ends the defaults",
            "app/",
            ".github/ci c.md logo.png",
        ),
        ("all but one directory", "/*\n!/app/sub", "app/sub/b.yaml"),
        (
            "back from an excluded directory",
            "*\r\n!*.md  \r\n!b.yaml\r\n",
            "app/sub/b.yaml c.md",
        ),
        (
            "the last rule wins",
            "!b.yaml\n/*\n!/.gitignore",
            ".gitignore",
        ),
        (
            "nothing but stars",
            "/**\n/**.md\n.*",
            "app/a.yaml app/sub/b.yaml c.md logo.png",
        ),
        ("two stars", "*\n!app/**\n**/sub/*.yaml\n.*", "app/a.yaml"),
    ] {
        assert_eq!(shown(ignore).await, want, "{case}");
    }
    repository
        .write(".sourceignore", "\u{feff}*.yaml\r\n.*\r\n")
        .write("app/.sourceignore", "!/a.yaml\nc.md");
    repository.commit("Ignore files");
    assert_eq!(shown("").await, "app/a.yaml c.md logo.png");
    assert_eq!(
        shown("a.yaml\n!b.yaml").await,
        "app/sub/b.yaml c.md logo.png"
    );
}

#[tokio::test]
async fn a_change_to_an_excluded_file_moves_only_the_revision() {
    let (world, (repository, _)) = (World::new(), repository());
    let before = world.fetch(main_at(repository.url())).await;
    repository.write("logo.png", "").commit("Logo");
    let after = world.fetch(main_at(repository.url())).await;
    assert_ne!(before.revision, after.revision);
    assert_eq!(before.digest, after.digest);
}

fn limited() -> World {
    World::with(|options| {
        options.limits = Limits {
            source_bytes: 64 << 10,
            file_bytes: 40 << 10,
            files: 200,
        }
    })
}

#[tokio::test]
async fn each_limit_is_named_and_a_smaller_commit_recovers() {
    let (world, (repository, _)) = (limited(), repository());
    let zeros = |kibibytes: usize| vec![0; kibibytes << 10];
    let many = (0..201).map(|n| (format!("x/{n}"), vec![])).collect();
    for (files, says) in [
        (
            vec![("x/big".to_owned(), zeros(41))],
            "'x/big' is larger than the limit of 40 KiB",
        ),
        (
            vec![("x/a".to_owned(), zeros(39)), ("x/b".to_owned(), zeros(39))],
            "add up to more than the limit of 64 KiB",
        ),
        (many, "limit of 200 files"),
        (
            vec![(format!("{}f", "x/".repeat(101)), vec![])],
            "deeper than the limit of 100",
        ),
        (
            vec![("x/a.zip".to_owned(), noise(100 << 10))],
            "the download passed the limit of 64 KiB",
        ),
    ] {
        for (path, content) in files {
            repository.write(&path, content);
        }
        repository.commit("Too much");
        let error = world.error(main_at(repository.url())).await;
        assert_eq!(error.kind, SourceErrorKind::TooLarge, "{error}");
        assert_says(&error, says);
        let fetches = repository.server().fetches();
        assert_eq!(world.error(main_at(repository.url())).await, error);
        assert_eq!(
            repository.server().fetches(),
            fetches,
            "a retry downloads nothing"
        );
        repository.remove("x");
    }
    repository
        .write("excluded.zip", zeros(100))
        .commit("Enough");
    assert_eq!(
        paths(&world.fetch(main_at(repository.url())).await),
        "a.yaml"
    );
}

#[tokio::test]
async fn a_download_is_stopped_once_it_passes_the_limit() {
    let (world, (repository, _)) = (limited(), repository());
    repository.write("large", noise(2 << 20)).commit("Large");
    let backend = repository.server().clone();
    // It withholds the end of the pack, so only the limit can end the fetch.
    let stalling = Server::for_connections(move |stream| {
        let _ = testkit::http::serve(&stream, |request| {
            let response = backend.respond(request);
            if response.body.len() > 1 << 20 {
                let _ = (&stream)
                    .write_all(&[b"HTTP/1.1 200 OK\r\n\r\n", &response.body[..1 << 20]].concat());
                let _ = std::io::copy(&mut &stream, &mut std::io::sink());
            }
            response
        });
    });
    let error = world
        .error(main_at(format!("{}/repo.git", stalling.url())))
        .await;
    assert_says(&error, "the download passed the limit");
    assert_eq!(world.mirrors(), 0);
}

#[tokio::test]
async fn a_few_trees_that_stand_for_billions_of_files_are_refused() {
    let (world, (repository, _)) = (World::new(), repository());
    let mut entry = format!(
        "100644 blob {}",
        repository.git(&["rev-parse", "HEAD:a.yaml"])
    );
    let mut tree = String::new();
    for _ in 0..12 {
        let listing: String = (0..10).map(|name| format!("{entry}\t{name}\n")).collect();
        let input = std::fs::File::open(repository.write("input", listing).path().join("input"));
        tree = run(repository.command().arg("mktree").stdin(input.unwrap()));
        entry = format!("040000 tree {tree}");
    }
    repository.push(&format!(
        "{}:refs/heads/main",
        repository.git(&["commit-tree", "-m", "Many", &tree])
    ));
    assert_says(
        &world.error(main_at(repository.url())).await,
        "limit of 200000 files",
    );
}

#[tokio::test]
async fn a_remote_file_is_downloaded_within_the_limit() {
    let server = Server::start(|request| match request.target.as_str() {
        "/moved" => Response::new(302, "").header("Location", "/file"),
        "/loop" => Response::new(302, "").header("Location", "/loop"),
        "/file" => Response::new(200, "content"),
        "/large" => Response::new(200, vec![0; 41 << 10]),
        _ => Response::new(404, ""),
    });
    let world = limited();
    let get = async |path: &str| {
        soon(
            world
                .git
                .download(&format!("{}{path}", server.url()), NEVER),
        )
        .await
    };
    assert_eq!(&*get("/moved").await.unwrap(), b"content");
    assert_eq!(
        get("/large").await.unwrap_err().kind,
        SourceErrorKind::TooLarge
    );
    assert_says(&get("/loop").await.unwrap_err(), "more than 10 times");
    assert_says(
        &get("/gone?token=hunter2").await.unwrap_err(),
        "/gone?***: the server answered 404",
    );
    let local = format!("file://{}", world.state.path().display());
    assert_eq!(
        world.git.download(&local, NEVER).await.unwrap_err().kind,
        SourceErrorKind::InvalidUrl
    );
}
