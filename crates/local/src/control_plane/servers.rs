//! Owns the server processes: notices when one dies, and ends them all.
//!
//! They are ended with SIGKILL. etcd has synced whatever it acknowledged, the other two
//! keep no state, and a graceful API server waits up to a minute for its watchers.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use tokio::sync::watch;
use tools::{Tool, Watchdog};

use super::{Death, StartError, Stopped};

const TAIL_LINES: usize = 15;
const TAIL_BYTES: u64 = 8 << 10;

pub(super) struct Servers {
    watchdog: Arc<Mutex<Watchdog>>,
    running: Mutex<Vec<Running>>,
    /// The first reason wins, so deaths that we cause are not reported.
    stopped: watch::Sender<Option<Stopped>>,
}

struct Running {
    server: Tool,
    command: Command,
    process: u32,
    /// Its death is not announced.
    is_restarting: Arc<AtomicBool>,
    /// Blocked until the server ends.
    waiter: JoinHandle<()>,
}

impl Servers {
    pub(super) fn new(watchdog: Watchdog) -> Self {
        Self {
            watchdog: Arc::new(Mutex::new(watchdog)),
            running: Mutex::default(),
            stopped: watch::Sender::new(None),
        }
    }

    pub(super) fn spawn(
        &self,
        server: Tool,
        mut command: Command,
        log: PathBuf,
    ) -> Result<(), StartError> {
        log_to(&mut command, &log).map_err(StartError::at(&log))?;
        let spawned = self.watchdog.lock().spawn(&mut command);
        let mut child = spawned.map_err(|cause| StartError::Spawn { server, cause })?;
        let (watchdog, stopped) = (self.watchdog.clone(), self.stopped.clone());
        let (process, is_restarting) = (child.id(), Arc::new(AtomicBool::new(false)));
        let is_expected = is_restarting.clone();
        let waiter = std::thread::spawn(move || {
            let cause = child
                .wait()
                .map_or_else(|error| error.to_string(), |status| status.to_string());
            watchdog.lock().forget(child.id());
            if is_expected.load(Ordering::SeqCst) {
                return;
            }
            let death = Death {
                server,
                cause,
                log_tail: log_tail(&log),
                log,
            };
            announce(&stopped, Stopped::Died(death));
        });
        self.running.lock().push(Running {
            server,
            command,
            process,
            is_restarting,
            waiter,
        });
        Ok(())
    }

    /// Kills one server, and returns the command that starts it again.
    pub(super) fn take_down(&self, server: Tool) -> Option<Command> {
        let mut all = self.running.lock();
        let position = all.iter().position(|it| it.server == server)?;
        let running = all.remove(position);
        running.is_restarting.store(true, Ordering::SeqCst);
        self.watchdog.lock().kill(running.process);
        let _ = running.waiter.join();
        Some(running.command)
    }

    pub(super) fn stopped(&self) -> impl Future<Output = Stopped> + Send + use<> {
        let mut stopped = self.stopped.subscribe();
        async move {
            let reason = stopped.wait_for(Option::is_some).await;
            reason
                .ok()
                .and_then(|reason| reason.clone())
                .unwrap_or(Stopped::OnRequest)
        }
    }

    /// While a server is restarting, its death stops nothing else.
    pub(super) fn set_restarting(&self, server: Tool, is_restarting: bool) {
        for running in self.running.lock().iter().filter(|it| it.server == server) {
            running.is_restarting.store(is_restarting, Ordering::SeqCst);
        }
    }

    pub(super) fn is_running(&self, server: Tool) -> bool {
        let all = self.running.lock();
        (all.iter()).any(|it| it.server == server && !it.waiter.is_finished())
    }

    /// Ends the servers, ready for another attempt.
    pub(super) fn reset(&self) {
        self.kill();
        self.stopped.send_replace(None);
    }

    /// Ends the servers and their watchdog, which removes a temporary data directory.
    pub(super) fn stop(&self) {
        self.kill();
        *self.watchdog.lock() = Watchdog::new();
    }

    fn kill(&self) {
        announce(&self.stopped, Stopped::OnRequest);
        self.watchdog.lock().kill_all();
        for running in self.running.lock().drain(..) {
            let _ = running.waiter.join();
        }
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.stop();
    }
}

fn announce(stopped: &watch::Sender<Option<Stopped>>, reason: Stopped) {
    stopped.send_modify(|first| {
        first.get_or_insert(reason);
    });
}

fn log_to(command: &mut Command, log: &Path) -> io::Result<()> {
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(log)?;
    command
        .stdin(Stdio::null())
        .stdout(file.try_clone()?)
        .stderr(file);
    Ok(())
}

pub(super) fn log_tail(log: &Path) -> String {
    let read_end = || -> io::Result<Vec<u8>> {
        let (mut file, mut end) = (File::open(log)?, Vec::new());
        file.seek(SeekFrom::Start(
            file.metadata()?.len().saturating_sub(TAIL_BYTES),
        ))?;
        file.take(TAIL_BYTES).read_to_end(&mut end)?;
        Ok(end)
    };
    let end = read_end().unwrap_or_else(|error| format!("(unreadable: {error})").into());
    let end = String::from_utf8_lossy(&end);
    let lines: Vec<_> = end.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}
