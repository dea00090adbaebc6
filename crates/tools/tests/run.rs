//! Runs real programs through `Run`, and checks what is left of them.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use hawser_tools::{Run, RunError};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

const PATIENCE: Duration = Duration::from_secs(60);
const FIFO_VARIABLE: &str = "HAWSER_TEST_FIFO";

fn sh(script: &str) -> Run {
    Run::new("sh").args(["-c", script, "sh"]).inherit(&["PATH"])
}

/// A program whose own child holds `fifo` open for as long as it lives.
fn with_grandchild(fifo: &Path) -> Run {
    sh(r#"(echo; exec sleep 600) >"$1" & wait"#).arg(fifo)
}

struct Grandchild {
    fifo: std::path::PathBuf,
    reader: pipe::Receiver,
    /// Until the grandchild has opened the FIFO, having no writer would read as its end.
    stand_in: Option<pipe::Sender>,
    _dir: tempfile::TempDir,
}

impl Grandchild {
    fn expect() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let fifo = dir.path().join("fifo");
        assert!(
            Command::new("mkfifo")
                .arg(&fifo)
                .status()
                .unwrap()
                .success()
        );
        let reader = pipe::OpenOptions::new().open_receiver(&fifo).unwrap();
        let stand_in = Some(pipe::OpenOptions::new().open_sender(&fifo).unwrap());
        Self {
            fifo,
            reader,
            stand_in,
            _dir: dir,
        }
    }

    async fn started(&mut self) {
        tokio::time::timeout(PATIENCE, self.reader.read_u8())
            .await
            .unwrap()
            .unwrap();
        self.stand_in = None;
    }

    async fn ended(&mut self) {
        let end = tokio::time::timeout(PATIENCE, self.reader.read_u8()).await;
        assert!(end.expect("the grandchild is still running").is_err());
    }
}

#[tokio::test]
async fn the_environment_holds_only_what_was_asked_for() {
    let run = Run::new("env")
        .env("A", "1")
        .inherit(&["PATH", "HAWSER_TEST_UNSET"]);
    let printed = String::from_utf8(run.output().await.unwrap().stdout).unwrap();
    assert_eq!(
        printed,
        format!("A=1\nPATH={}\n", std::env::var("PATH").unwrap())
    );
}

#[tokio::test]
async fn input_output_directory_and_status_pass_through() {
    // More than a pipe holds, so writing it all before reading would never end.
    let input = vec![b'x'; 1 << 20];
    let run = sh("cat; pwd >&2; exit 3")
        .current_dir("/")
        .stdin(input.clone());
    let output = run.max_output(input.len()).output().await.unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(output.stdout == input);
    assert_eq!(output.stderr, b"/\n");
}

#[tokio::test]
async fn a_program_may_ignore_its_input_and_leave_children() {
    let run = sh("sleep 600 & echo done")
        .stdin(vec![0; 1 << 20])
        .deadline(PATIENCE);
    assert_eq!(run.output().await.unwrap().stdout, b"done\n");
}

#[tokio::test]
async fn errors_name_the_program_and_not_its_arguments() {
    for (run, want) in [
        (Run::new("hawser-absent"), "`hawser-absent` is not on PATH"),
        (
            sh("yes").max_output(9),
            "`sh` printed more than 9 bytes and was stopped",
        ),
        (
            sh("yes >&2").max_output(9),
            "`sh` printed more than 9 bytes and was stopped",
        ),
        (
            sh("sleep 600").deadline(Duration::from_millis(1)),
            "`sh` did not finish within 1ms and was stopped",
        ),
    ] {
        assert_eq!(run.output().await.unwrap_err().to_string(), want);
    }
}

#[tokio::test]
async fn the_deadline_kills_the_whole_group() {
    let mut grandchild = Grandchild::expect();
    let run = with_grandchild(&grandchild.fifo).deadline(Duration::from_millis(200));
    let mut running = Box::pin(run.output());
    // The deadline is not noticed between polls, so the grandchild starts however slow we are.
    assert!(futures::poll!(&mut running).is_pending());
    grandchild.started().await;
    assert!(matches!(
        (&mut running).await,
        Err(RunError::Deadline { .. })
    ));
    grandchild.ended().await;
}

#[tokio::test]
async fn dropping_the_future_kills_the_whole_group() {
    let mut grandchild = Grandchild::expect();
    let running = tokio::spawn(with_grandchild(&grandchild.fifo).output());
    grandchild.started().await;
    running.abort();
    grandchild.ended().await;
}

#[tokio::test]
async fn killing_the_parent_kills_the_whole_group() {
    // This test runs itself as the parent.
    if let Some(fifo) = std::env::var_os(FIFO_VARIABLE) {
        let mut running = Box::pin(with_grandchild(fifo.as_ref()).output());
        assert!(futures::poll!(&mut running).is_pending());
        std::fs::write(fifo, "\n").unwrap();
        running.await.unwrap();
        return;
    }
    let mut grandchild = Grandchild::expect();
    let mut parent = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "killing_the_parent_kills_the_whole_group"])
        .env(FIFO_VARIABLE, &grandchild.fifo)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    // One byte comes from the grandchild, and one from the parent once its spawn is complete.
    tokio::time::timeout(PATIENCE, grandchild.reader.read_u8())
        .await
        .unwrap()
        .unwrap();
    grandchild.started().await;
    parent.kill().unwrap();
    parent.wait().unwrap();
    grandchild.ended().await;
}
