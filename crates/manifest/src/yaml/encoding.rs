//! Turns the bytes of a file into text with `\n` between lines, or says why they are not text.

use super::{Error, Text};
use crate::text::line_at;

pub fn decode(bytes: &[u8]) -> Result<Text, Error> {
    let mut text = crate::text::decode(bytes)?;
    if has_unusual_byte(text.as_bytes()) {
        if text.contains(['\r', '\u{85}']) {
            text = text
                .replace("\r\n", "\n")
                .replace(['\r', '\u{85}'], "\n")
                .into();
        }
        if let Some((at, c)) = text.char_indices().find(|(_, c)| is_forbidden(*c)) {
            let message = format!("the control character U+{:04X} is not allowed", c as u32);
            let hint = match c {
                '\0' => "if the file is UTF-16, save it as UTF-8",
                _ => "remove it, or write it as an escape inside double quotes",
            };
            return Err(Error::new(line_at(text.as_bytes(), at), message).hint(hint));
        }
    }
    if u32::try_from(text.len()).is_err() {
        return Err(Error::new(0, "the file is larger than 4 GiB"));
    }
    Ok(Text::from(&*text))
}

/// Has no early exit, so that the compiler can check many bytes at once.
pub(super) fn has_unusual_byte(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, &b| {
        let control = (b < b' ') & (b != b'\n') & (b != b'\t');
        found | control | (b == 0x7F) | (b == 0xC2) | (b == 0xBF)
    })
}

pub(super) fn is_forbidden(c: char) -> bool {
    (c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}'))
        || matches!(c, '\u{FFFE}' | '\u{FFFF}')
}
