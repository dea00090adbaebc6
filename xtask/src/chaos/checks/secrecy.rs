//! No secret value shows in any output, plain or in base64.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use parking_lot::Mutex;

use super::{Check, Finding};
use crate::chaos::fleet::HUSH;

const CONTEXT: usize = 200;

pub struct Secrecy {
    marks: Vec<String>,
    leaks: Mutex<Vec<Finding>>,
}

impl Default for Secrecy {
    fn default() -> Self {
        // Wherever a value lies in an encoded text, one of these starts a group of three bytes.
        let encoded = (0..3).map(|skipped| BASE64_STANDARD.encode(&HUSH[skipped..skipped + 9]));
        Self {
            marks: encoded.chain([HUSH.to_owned()]).collect(),
            leaks: Mutex::default(),
        }
    }
}

impl Secrecy {
    pub fn read(&self, place: &str, text: &str) {
        if let Some(at) = self.marks.iter().find_map(|mark| text.find(mark)) {
            let start = text.floor_char_boundary(at.saturating_sub(CONTEXT));
            let quoted = &text[start..text.ceil_char_boundary(at + HUSH.len() + 8)];
            let leak = Check::NoLeak.fails(format!("{place} has {quoted:?}"));
            self.leaks.lock().push(leak);
        }
    }

    pub fn take(&self) -> Vec<Finding> {
        std::mem::take(&mut self.leaks.lock())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chaos::fleet::secret_value;

    #[test]
    fn a_value_is_found_wherever_it_lies_in_an_encoded_text() {
        let secrecy = Secrecy::default();
        for before in ["", "a", "ab", "abc"] {
            let text = format!("{before}{}", secret_value(7));
            secrecy.read("plain", &text);
            secrecy.read("encoded", &BASE64_STANDARD.encode(&text));
            secrecy.read("harmless", before);
            assert_eq!(secrecy.take().len(), 2, "after {before:?}");
        }
    }
}
