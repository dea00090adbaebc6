//! The CPU time and memory of processes together with their children, from Linux's `/proc`.

use std::fs;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

/// The kernel reports in these whatever its own tick is.
const TICKS_PER_SECOND: f64 = 100.0;
const SAMPLE_PERIOD: Duration = Duration::from_millis(25);

pub fn is_measurable() -> bool {
    Path::new("/proc/thread-self/children").exists()
}

/// Includes children that have ended: the kernel adds their time to the parent that waits for them.
pub fn cpu_seconds(processes: &[u32]) -> f64 {
    let of =
        |&id: &u32| ticks(&read(id, "stat")) as f64 / TICKS_PER_SECOND + cpu_seconds(&children(id));
    processes.iter().map(of).sum()
}

pub fn resident_mebibytes(processes: &[u32]) -> f64 {
    processes.iter().copied().map(resident_kib).sum::<u64>() as f64 / 1024.0
}

/// What one process holds, without its children.
#[derive(Clone, Copy)]
pub struct Holdings {
    pub memory_mebibytes: f64,
    /// Without its code, which the kernel may page out and so hide growth.
    pub heap_mebibytes: f64,
    pub disk_kibibytes: f64,
    pub descriptors: f64,
    pub threads: f64,
}

impl Holdings {
    /// Its disk is `directory`, and the files that it keeps open or mapped after their removal.
    pub fn of(id: u32, directory: &Path) -> Self {
        let entries = |name| {
            let found = fs::read_dir(format!("/proc/{id}/{name}")).into_iter();
            Vec::from_iter(found.flatten().flatten().map(|entry| entry.path()))
        };
        let is_removed = |text: &str| text.ends_with(" (deleted)");
        let descriptors = entries("fd");
        let open = descriptors
            .iter()
            .filter(|link| fs::read_link(link).is_ok_and(|to| is_removed(&to.to_string_lossy())))
            .filter_map(|link| Some(fs::metadata(link).ok()?.len()));
        let maps = read(id, "maps");
        let mapped = maps.lines().filter(|it| is_removed(it)).filter_map(span);
        let bytes = bytes_below(directory) + open.chain(mapped).sum::<u64>();
        Self {
            memory_mebibytes: status_kib(id, "VmRSS:") as f64 / 1024.0,
            heap_mebibytes: status_kib(id, "RssAnon:") as f64 / 1024.0,
            disk_kibibytes: bytes as f64 / 1024.0,
            descriptors: descriptors.len() as f64,
            threads: entries("task").len() as f64,
        }
    }
}

/// The length of the range that begins a line of `maps`.
fn span(mapping: &str) -> Option<u64> {
    let (start, end) = mapping.split(' ').next()?.split_once('-')?;
    Some(u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?)
}

fn bytes_below(directory: &Path) -> u64 {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(it) if it.is_dir() => it.len() + bytes_below(&entry.path()),
        Ok(it) => it.len(),
        Err(_) => 0,
    };
    entries.map(size).sum()
}

/// Samples the resident memory of all the processes at once.
pub struct PeakMemory {
    stop: mpsc::Sender<()>,
    sampler: JoinHandle<u64>,
}

impl PeakMemory {
    pub fn watch(processes: Vec<u32>) -> Self {
        let (stop, stopped) = mpsc::channel();
        let sampler = std::thread::spawn(move || {
            let mut peak = 0;
            while stopped.recv_timeout(SAMPLE_PERIOD) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(processes.iter().copied().map(resident_kib).sum());
            }
            // The kernel knows of a peak between two samples, though only for each process alone.
            let alone = processes.iter().map(|&id| status_kib(id, "VmHWM:"));
            alone.fold(peak, u64::max)
        });
        Self { stop, sampler }
    }

    /// Call it while the processes still run.
    pub fn mebibytes(self) -> f64 {
        drop(self.stop);
        self.sampler.join().expect("sampling does not panic") as f64 / 1024.0
    }
}

fn resident_kib(id: u32) -> u64 {
    let program = |id| fs::read_link(format!("/proc/{id}/exe")).ok();
    // Until it has started its own program, a child reports its parent's memory.
    let started = |&child: &u32| program(child) != program(id);
    let children = children(id).into_iter().filter(started);
    status_kib(id, "VmRSS:") + children.map(resident_kib).sum::<u64>()
}

fn children(id: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter();
    let lists: String = threads
        .flatten()
        .flatten()
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let ids = lists.split_whitespace();
    ids.filter_map(|id| id.parse().ok()).collect()
}

fn status_kib(id: u32, field: &str) -> u64 {
    let status = read(id, "status");
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok())
        .unwrap_or(0)
}

/// The sum of utime, stime, cutime and cstime.
fn ticks(stat: &str) -> u64 {
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let times = after_name.split_whitespace().skip(11).take(4);
    times.filter_map(|it| it.parse::<u64>().ok()).sum()
}

/// Empty if the process has just ended.
fn read(id: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{id}/{file}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn ticks_include_ended_children_whatever_the_name_is() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194304 90 80 70 60 1000 200 30 4 20 0 1 0 555";
        assert_eq!(super::ticks(stat), 1234);
    }
}
