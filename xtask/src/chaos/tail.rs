//! Follows a file that another process appends to.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub struct Tail {
    file: File,
    unfinished: Vec<u8>,
}

impl Tail {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: File::open(path)?,
            unfinished: Vec::new(),
        })
    }

    /// The whole lines that have come since the last call.
    pub fn read(&mut self) -> io::Result<String> {
        self.file.read_to_end(&mut self.unfinished)?;
        let end = self.unfinished.iter().rposition(|byte| *byte == b'\n');
        let rest = self.unfinished.split_off(end.map_or(0, |end| end + 1));
        let lines = std::mem::replace(&mut self.unfinished, rest);
        Ok(String::from_utf8_lossy(&lines).into_owned())
    }
}
