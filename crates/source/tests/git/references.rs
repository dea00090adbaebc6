//! Which commit a reference means, and what the revision says.

use hawser_source::{GitRequest, SourceErrorKind};
use testkit::http::{Response, Server};

use crate::support::*;

#[tokio::test]
async fn references_have_fluxs_precedence_and_revisions() {
    let (world, (repository, first)) = (World::new(), repository());
    repository.tag("v1.0.0");
    repository.tag("v9");
    repository.branch("master");
    let second = repository.commit("Second");
    repository.annotated_tag("v1.1.0");
    let third = repository.commit("Third");
    repository.tag("v2.0.0-rc.1");
    repository.git(&["commit", "--allow-empty", "--message=Proposed"]);
    repository.push("HEAD:refs/pull/7/head");
    let proposed = repository.git(&["rev-parse", "HEAD"]);
    for (fields, label, commit) in [
        ("", "master@", &third),
        ("branch=;tag=", "master@", &third),
        ("branch=main", "main@", &first),
        ("branch=main;tag=v1.1.0", "v1.1.0@", &second),
        ("branch=main;semver=>=1.0.0", "v1.1.0@", &second),
        ("semver=~1.0", "v1.0.0@", &first),
        ("semver=>=1.0.0-0", "v2.0.0-rc.1@", &third),
        ("tag=v1.0.0;semver=1.1.0", "v1.0.0@", &first),
        (
            "tag=v1.0.0;name=refs/pull/7/head",
            "refs/pull/7/head@",
            &proposed,
        ),
        ("name=refs/heads/main", "refs/heads/main@", &first),
        ("name=refs/tags/v1.1.0", "refs/tags/v1.1.0@", &second),
        ("name=refs/tags/v1.1.0^{}", "refs/tags/v1.1.0^{}@", &second),
        (&format!("tag=v1.0.0;commit={second}"), "", &second),
        (
            &format!("branch=master;commit={second}"),
            "master@",
            &second,
        ),
    ] {
        let snapshot = world.fetch(at(repository.url(), fields)).await;
        assert_eq!(
            snapshot.revision,
            format!("{label}sha1:{commit}"),
            "{fields}"
        );
        let overruled = fields.contains("tag") && fields.contains("semver");
        assert_eq!(snapshot.warnings.len(), usize::from(overruled), "{fields}");
    }
}

#[tokio::test]
async fn git_2_a_moved_tag_is_followed_and_a_shared_name_warns() {
    let (world, (repository, first)) = (World::new(), repository());
    repository.annotated_tag("stable");
    let mut tag = world.git.follow(at(repository.url(), "tag=stable"), NEVER);
    assert_eq!(
        soon(tag.next()).await.unwrap().revision,
        format!("stable@sha1:{first}")
    );

    let second = repository.commit("Second");
    repository.annotated_tag("stable");
    let moved = soon(tag.refresh()).await.unwrap();
    assert_eq!(
        (moved.revision, moved.warnings),
        (format!("stable@sha1:{second}"), vec![])
    );

    repository.push(&format!("{first}:refs/heads/stable"));
    for _ in 0..2 {
        for (request, commit, used) in [
            (at(repository.url(), "branch=stable"), &first, "branch"),
            (at(repository.url(), "tag=stable"), &second, "tag"),
            (
                GitRequest::remote_base(repository.url(), Some("stable")),
                &second,
                "tag",
            ),
        ] {
            let snapshot = world.fetch(request).await;
            assert_eq!(snapshot.revision, format!("stable@sha1:{commit}"));
            assert_eq!(
                snapshot.warnings,
                [format!(
                    "'stable' is both a branch and a tag; the {used} is used"
                )]
            );
        }
    }
}

#[tokio::test]
async fn of_equal_versions_the_newest_commit_wins() {
    let (world, (repository, _)) = (World::new(), repository());
    for (build, date) in [
        ("a", "2020-01-02"),
        ("b", "2020-01-03"),
        ("c", "2020-01-01"),
    ] {
        let mut commit = repository.command();
        commit.env("GIT_COMMITTER_DATE", format!("{date}T00:00:00Z"));
        run(commit.args(["commit", "--allow-empty", "--message", build]));
        repository.tag(&format!("1.0.0+{build}"));
    }
    let snapshot = world.fetch(at(repository.url(), "semver=1.x")).await;
    assert!(snapshot.revision.starts_with("1.0.0+b@"), "{snapshot:?}");
}

#[tokio::test]
async fn a_remote_base_takes_any_kind_of_ref_and_excludes_nothing() {
    let (world, (repository, _)) = (World::new(), repository());
    let first = repository.write(".sourceignore", "a.yaml").commit("Ignore");
    repository.annotated_tag("v1");
    let second = repository.commit("Second");
    repository.branch("team/feature");
    let third = repository.commit("Third");
    for (reference, commit) in [
        (None, &second),
        (Some("v1"), &first),
        (Some("tags/v1"), &first),
        (Some("team/feature"), &third),
        (Some("refs/heads/main"), &second),
        (Some(&first), &first),
    ] {
        let snapshot = world
            .fetch(GitRequest::remote_base(repository.url(), reference))
            .await;
        assert_eq!(paths(&snapshot), ".sourceignore a.yaml");
        assert_eq!(&snapshot.commit.unwrap().id, commit, "{reference:?}");
    }
}

#[tokio::test]
async fn a_pinned_commit_costs_no_request_once_it_is_here() {
    let (world, (repository, first)) = (World::new(), repository());
    repository.commit("Second");
    let mut pinned = world.git.follow(
        at(repository.url(), &format!("branch=main;commit={first}")),
        NEVER,
    );
    soon(pinned.next()).await.unwrap();
    let requests = repository.server().requests();
    soon(pinned.refresh()).await.unwrap();
    assert_eq!(repository.server().requests(), requests);
}

#[tokio::test]
async fn what_is_missing_or_malformed_is_named_and_fails_alone() {
    let (world, (repository, _)) = (World::new(), repository());
    repository.tag("v1.0.0");
    repository.git(&["tag", "blob", "HEAD:a.yaml"]);
    repository.push("refs/tags/blob");
    repository.branch("other");
    let elsewhere = repository.commit("Elsewhere");
    let mut healthy = world.git.follow(main_at(repository.url()), NEVER);
    for (fields, says) in [
        ("", "there is no branch 'master'; did you mean 'main'?"),
        ("branch=v1.0.0", "there is a tag of that name"),
        ("tag=v2", "there is no tag 'v2'"),
        ("tag=blob", "is not a commit"),
        ("name=main", "give the full name"),
        ("semver=2.x", "no tag matches the semver range '2.x'"),
        ("semver=latest", "not a semantic version range"),
        ("commit=abc1234", "give all 40 hex digits"),
        (
            &format!("commit={}", "1".repeat(40)),
            "there is no commit 1111",
        ),
        (
            &format!("branch=main;commit={elsewhere}"),
            "in refs/heads/main",
        ),
        ("branch=--help", "not a valid branch"),
        ("branch=ma*", "not a valid branch"),
        ("tag=a:b", "not a valid tag"),
    ] {
        let error = world.error(at(repository.url(), fields)).await;
        assert_eq!(error.kind, SourceErrorKind::Git, "{error}");
        assert_says(&error, says);
    }
    assert_eq!(
        text(&soon(healthy.refresh()).await.unwrap(), "a.yaml"),
        "one"
    );
    assert_says(
        &world.error(main_at(format!("{}x", repository.url()))).await,
        "not found",
    );
}

#[tokio::test]
async fn older_servers_give_the_same_commits() {
    let (repository, first) = repository();
    let second = repository.write("a.yaml", "two").commit("Second");
    repository.annotated_tag("v1");
    let server = repository.server().clone();
    let version_0 = Server::start(move |request| {
        let mut request = request.clone();
        request.headers.retain(|(name, _)| name != "Git-Protocol");
        server.respond(&request)
    });
    let root = repository.served_path().parent().unwrap().to_owned();
    repository.git(&[
        "-C",
        &repository.served_path().to_string_lossy(),
        "update-server-info",
    ]);
    let plain_files = Server::start(move |request| {
        let path = request.target[1..].split('?').next().unwrap();
        std::fs::read(root.join(path))
            .map_or(Response::new(404, ""), |bytes| Response::new(200, bytes))
    });
    for server in [version_0, plain_files] {
        let (world, url) = (World::new(), format!("{}/repo.git", server.url()));
        for (fields, commit, content) in [
            ("branch=main", &second, "two"),
            ("tag=v1", &second, "two"),
            (&format!("commit={first}"), &first, "one"),
        ] {
            let snapshot = world.fetch(at(&url, fields)).await;
            assert_eq!(text(&snapshot, "a.yaml"), content);
            assert_eq!(&snapshot.commit.unwrap().id, commit);
        }
    }
}

#[tokio::test]
async fn a_target_revision_means_what_it_does_to_argo() {
    let (world, (repository, _)) = (World::new(), repository());
    repository.write("logo.png", "").write(".sourceignore", "*");
    let first = repository.commit("With what Flux would leave out");
    for tag in ["v1.0.0", "1.2", "both", "web/v3.0.0"] {
        repository.tag(tag);
    }
    repository.branch("both");
    let second = repository.commit("Second");
    repository.annotated_tag("v1.1.0");
    repository.tag("web/v3.1.0");
    repository.branch("2.x");
    let third = repository.commit("Third");
    let request = |text, prefix| GitRequest::target_revision(repository.url(), text, prefix);
    for (text, prefix, commit) in [
        ("", "", &first),
        ("HEAD", "", &first),
        ("both", "", &second),
        ("refs/tags/both", "", &first),
        ("v1.1.0", "", &second),
        ("~1.1", "", &second),
        (">=1.0.0 <2", "", &first),
        ("2.x", "", &third),
        ("3.*", "web/", &second),
        ("v3.0.0", "web/", &first),
        (&second, "", &second),
        (&second[..8], "", &second),
    ] {
        let snapshot = world.fetch(request(text, prefix)).await;
        assert_eq!(&snapshot.commit.as_ref().unwrap().id, commit, "{text}");
        assert!(paths(&snapshot).contains("logo.png"));
    }
    for (text, want) in [
        ("1.1.0", "no branch or tag '1.1.0'"),
        (">4", "no tag in the range"),
        ("--upload-pack=x", "not a valid revision"),
        ("abcdef012", "does not name one commit"),
    ] {
        assert_says(&world.error(request(text, "")).await, want);
    }
}
