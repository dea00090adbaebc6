//! Takes Secret values out of a message from the server, which may echo what it was sent.

use base64::prelude::{BASE64_STANDARD, Engine as _};
pub use render::mask;
use serde_json::Value;

/// The plain and the encoded values of an object that is a Secret.
pub fn secret_values(object: &Value) -> Vec<String> {
    let texts = |field: &str| {
        let entries = object[field]
            .as_object()
            .filter(|_| object["kind"] == "Secret");
        entries
            .into_iter()
            .flatten()
            .filter_map(|(_, value)| value.as_str())
    };
    let plain = |text: &str| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
    texts("data")
        .flat_map(|text| [Some(text.to_owned()), plain(text)])
        .flatten()
        .chain(texts("stringData").map(str::to_owned))
        .collect()
}
