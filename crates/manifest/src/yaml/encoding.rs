//! Turns the bytes of a file into text with `\n` between lines, or says why they are not text.

use std::borrow::Cow;

use super::{Error, Text};

pub fn decode(bytes: &[u8]) -> Result<Text, Error> {
    let mut text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes)?.into(),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes)?.into(),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => Cow::from(utf8(rest)?),
    };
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

fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    std::str::from_utf8(bytes).map_err(|error| {
        Error::new(
            line_at(bytes, error.valid_up_to()),
            "the text is not valid UTF-8",
        )
        .hint("save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, rest) = bytes.as_chunks();
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<String, _>>()
        .ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(|| Error::new(0, "the text is not valid UTF-16").hint("save the file as UTF-8"))
}

fn line_at(bytes: &[u8], at: usize) -> u32 {
    1 + bytes[..at].iter().filter(|&&b| b == b'\n').count() as u32
}
