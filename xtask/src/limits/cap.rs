//! Caps the memory and time of this process, and tells what ended one that was capped.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::Result;

/// That of the threads on which the controller parses.
const STACK_BYTES: usize = 2 << 20;

/// This program, with the arguments that it was given and then `more`.
pub fn again(more: &[&str]) -> Result<Output> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).args(more);
    Ok(command.env("RUST_BACKTRACE", "0").output()?)
}

/// Runs `work` with that much to allocate. Only Linux enforces it.
pub fn memory<T: Send>(mebibytes: u64, work: impl FnOnce() -> T + Send) -> T {
    set(libc::RLIMIT_DATA as _, mebibytes << 20);
    set(libc::RLIMIT_CORE as _, 0);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let ended = thread.spawn_scoped(scope, work).expect("a thread").join();
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// From now. It counts CPU time, so a busy machine fails nothing.
pub fn time(seconds: u64) {
    set(libc::RLIMIT_CPU as _, used().0.as_secs() + 1 + seconds);
}

fn set(resource: i32, value: u64) {
    // SAFETY: `rlimit` is plain numbers, and both calls get a valid one.
    unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        libc::getrlimit(resource as _, &mut limit);
        limit.rlim_cur = value.min(limit.rlim_max);
        libc::setrlimit(resource as _, &limit);
    }
}

/// The CPU time so far, and the peak of resident memory in MiB.
pub fn used() -> (Duration, u64) {
    // SAFETY: `rusage` is plain numbers.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let peak = usage.ru_maxrss as u64 >> if cfg!(target_os = "macos") { 20 } else { 10 };
    (time(usage.ru_utime) + time(usage.ru_stime), peak)
}

pub fn cause_of_death(output: &Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.signal() {
        Some(libc::SIGXCPU) => "it runs out of time".to_owned(),
        _ if said.contains("overflowed its stack") => "it overflows the stack".to_owned(),
        _ if said.contains("memory allocation of") => "it runs out of memory".to_owned(),
        Some(signal) => format!("it ends by signal {signal}"),
        None => format!("{:.600}", said.trim()),
    }
}
