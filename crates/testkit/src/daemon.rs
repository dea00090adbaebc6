//! A server program that a test starts on loopback, and that cannot outlive the test's process.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tools::Watchdog;

use crate::http::{Response, read_headers};

const DEADLINE: Duration = Duration::from_secs(120);

pub(crate) struct Daemon {
    child: Child,
    watchdog: Watchdog,
    log: PathBuf,
}

impl Daemon {
    /// `command` gets an environment with nothing but a `HOME`, which is the log's directory.
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::create(log).expect("a log file");
        let home = log.parent().expect("a directory");
        command.env_clear().env("HOME", home).current_dir(home);
        command.stdin(Stdio::null());
        command
            .stdout(file.try_clone().expect("a second handle"))
            .stderr(file);
        let mut watchdog = Watchdog::new();
        let child = watchdog.spawn(command);
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")),
            watchdog,
            log: log.to_owned(),
        }
    }

    /// False if the program ends first, as it does when someone else has taken its port.
    pub fn until(&mut self, is_ready: impl Fn(&Self) -> bool) -> bool {
        let started = Instant::now();
        while self.child.try_wait().expect("our child").is_none() {
            if is_ready(self) {
                return true;
            }
            assert!(started.elapsed() < DEADLINE, "not ready: {}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
        eprintln!("{}", self.log());
        false
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.watchdog.kill_all();
        let _ = self.child.wait();
        self.watchdog.forget(self.child.id());
    }
}

/// All are held at once, so that they differ.
pub(crate) fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
    listeners.map(|listener| listener.local_addr().expect("a bound port").port())
}

/// Sends `METHOD TARGET` to a loopback port, and expects success. `type_` is that of the body
/// and of the answer.
pub(crate) fn demand(port: u16, line: &str, type_: &str, body: &[u8]) -> Response {
    let response = call(port, line, type_, body).expect(line);
    let text = String::from_utf8_lossy(&response.body);
    assert!((200..300).contains(&response.status), "{line}: {text}");
    response
}

fn call(port: u16, line: &str, type_: &str, body: &[u8]) -> io::Result<Response> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(DEADLINE))?;
    let length = body.len();
    let head = format!(
        "{line} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\nContent-Type: {type_}\r\n\
         Accept: {type_}\r\nContent-Length: {length}\r\n\r\n"
    );
    stream.write_all(&[head.as_bytes(), body].concat())?;
    let (mut stream, mut first) = (BufReader::new(stream), String::new());
    stream.read_line(&mut first)?;
    let status = first.split(' ').nth(1).and_then(|code| code.parse().ok());
    let mut response = Response::new(status.unwrap_or_default(), "");
    response.headers = read_headers(&mut stream)?;
    // SeaweedFS hangs up only ten seconds later.
    let length = response
        .headers
        .iter()
        .find(|(name, _)| name == "Content-Length");
    let length = length.and_then(|(_, value)| value.parse().ok());
    let length = length.unwrap_or(if response.status == 204 { 0 } else { u64::MAX });
    stream.take(length).read_to_end(&mut response.body)?;
    Ok(response)
}
