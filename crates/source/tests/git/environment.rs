//! What git sees of the process's environment. Each test runs itself again in one of its making.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hawser_source::SourceErrorKind;

use crate::support::*;

const MARK: &str = "HAWSER_TEST_HOME";

/// In the inner run, returns the home directory. In the outer one, starts the inner one.
/// There, `git` is a script that logs its arguments and environment.
fn home(test: &str, gitconfig: &str, variables: &[(&str, &str)]) -> Option<PathBuf> {
    if let Some(home) = std::env::var_os(MARK) {
        return Some(home.into());
    }
    let home = tempfile::tempdir().unwrap();
    let (home, path) = (home.path(), std::env::var("PATH").unwrap());
    let git = run(Command::new("sh").args(["-c", "command -v git"]));
    let script = format!(
        "#!/bin/sh\necho \"$*\" >>\"$0.arguments\"\nenv >\"$0.env\"\nexec '{git}' \"$@\"\n"
    );
    std::fs::write(home.join("git"), script).unwrap();
    std::fs::set_permissions(home.join("git"), PermissionsExt::from_mode(0o700)).unwrap();
    std::fs::write(home.join(".gitconfig"), gitconfig).unwrap();
    let mut inner = Command::new(std::env::current_exe().unwrap());
    inner
        .env_clear()
        .env(MARK, home)
        .env("HOME", home)
        .env("GIT_CONFIG_NOSYSTEM", "1");
    inner
        .env("PATH", format!("{}:{path}", home.display()))
        .envs(variables.iter().copied());
    let output = inner
        .args(["--exact", &format!("environment::{test}")])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
    None
}

fn logged(home: &Path, what: &str) -> String {
    std::fs::read_to_string(home.join(format!("git.{what}"))).unwrap()
}

#[tokio::test]
async fn the_users_helper_serves_only_the_url_that_they_typed() {
    let helper = "[credential]\nhelper = \"!echo username=me; echo password=hunter2; true\"\n";
    if home(
        "the_users_helper_serves_only_the_url_that_they_typed",
        helper,
        &[],
    )
    .is_none()
    {
        return;
    }
    let (repository, _) = repository();
    let other = repository.server().repository("other");
    repository.server().require_password("me", "hunter2");
    let typed = World::with(|options| {
        (options.allow_local_paths, options.aliases) = (true, vec![repository.url()])
    });
    let spelling = repository.url().replace("repo.git", "Repo/");
    assert!(!typed.git.needs_credentials(&spelling) && typed.git.needs_credentials(&other.url()));
    let request = with_secret(main_at(spelling), &[("bearerToken", "unused")]);
    assert_eq!(paths(&typed.fetch(request).await), "a.yaml");
    assert_eq!(
        typed.error(main_at(other.url())).await.kind,
        SourceErrorKind::Authentication
    );

    let controller = World::with(|options| options.aliases = vec![repository.url()]);
    assert_eq!(
        controller.error(main_at(repository.url())).await.kind,
        SourceErrorKind::Authentication
    );
}

#[tokio::test]
async fn git_gets_the_ca_variables_and_no_secret_argument() {
    let variables = [("SSL_CERT_FILE", "/company.pem"), ("CLOUD_KEY", "private")];
    let Some(home) = home(
        "git_gets_the_ca_variables_and_no_secret_argument",
        "[broken",
        &variables,
    ) else {
        return;
    };
    let (world, (repository, _)) = (World::new(), repository());
    repository.server().require_token("hunter2");
    // The test's own git commands are logged too, so a refusal makes ours the last.
    world
        .fetch(with_secret(
            main_at(repository.url()),
            &[("bearerToken", "hunter2")],
        ))
        .await;
    world.error(main_at(repository.url())).await;
    let arguments = logged(&home, "arguments");
    assert!(
        arguments.contains("fetch") && !arguments.contains("hunter2"),
        "{arguments}"
    );
    let env = logged(&home, "env");
    assert!(
        env.contains("GIT_SSL_CAINFO=/company.pem") && !env.contains("CLOUD_KEY"),
        "{env}"
    );
}

#[tokio::test]
async fn the_proxy_variable_is_passed_on() {
    let (repository, _) = repository();
    let backend = repository.server().clone();
    let proxy = testkit::http::Server::start(move |request| {
        let mut request = request.clone();
        request.target = request.target[request.target.find("/repo.git").unwrap()..].to_owned();
        backend.respond(&request)
    });
    if home(
        "the_proxy_variable_is_passed_on",
        "",
        &[("HTTP_PROXY", &proxy.url())],
    )
    .is_none()
    {
        assert_eq!(repository.server().fetches(), 1);
        return;
    }
    // Plain loopback is never proxied, so this server goes by another name.
    let snapshot = World::new()
        .fetch(main_at(
            repository.url().replace("127.0.0.1", "git.localhost"),
        ))
        .await;
    assert_eq!(paths(&snapshot), "a.yaml");
}
