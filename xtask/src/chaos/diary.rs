//! The commits and faults of a world, each with its time, to be read beside the logs.

use std::path::Path;

use jiff::Timestamp;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Diary(Mutex<Vec<String>>);

impl Diary {
    pub fn note(&self, text: &str) {
        let time = Timestamp::now().strftime("%H:%M:%S%.3f");
        self.0.lock().push(format!("{time} {}", text.trim_end()));
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn since(&self, mark: usize) -> Vec<String> {
        self.0.lock()[mark..].to_vec()
    }

    pub fn save(&self, path: &Path) -> std::io::Result<()> {
        std::fs::write(path, self.0.lock().join("\n") + "\n")
    }
}
