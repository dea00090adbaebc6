//! Takes secret values out of a message, which may echo what its author was given.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

const MASK: &str = "***";
/// A shorter value is masked only as a whole word, or it would shred the message.
const DISTINCTIVE: usize = 6;

pub fn mask<'a>(message: &str, secrets: impl Iterator<Item = &'a String>) -> String {
    let mut spellings: Vec<String> = Vec::new();
    for secret in secrets {
        let quoted = Value::from(secret.as_str()).to_string();
        spellings.push(quoted[1..quoted.len() - 1].to_owned());
        spellings.push(BASE64_STANDARD.encode(secret));
        spellings.extend(secret.lines().map(|line| line.trim().to_owned()));
    }
    spellings.retain(|spelling| !spelling.is_empty());
    spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    spellings
        .iter()
        .fold(message.to_owned(), |message, secret| {
            replace(&message, secret)
        })
}

fn replace(message: &str, secret: &str) -> String {
    let mut masked = String::new();
    let mut copied = 0;
    for (start, _) in message.match_indices(secret) {
        let end = start + secret.len();
        let inside_word = message[..start].ends_with(char::is_alphanumeric)
            || message[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= DISTINCTIVE || !inside_word {
            masked.push_str(&message[copied..start]);
            masked.push_str(MASK);
            copied = end;
        }
    }
    masked + &message[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_value_is_masked() {
        for (secret, message, want) in [
            ("hunter22", "bad xhunter22x", "bad x***x"),
            ("hunter22", "bad aHVudGVyMjI=", "bad ***"),
            ("a\"b\ncdefgh", r#"bad "a\"b\ncdefgh""#, r#"bad "***""#),
            ("1", "v1 is not 1", "v1 is not ***"),
            ("", "fine", "fine"),
        ] {
            assert_eq!(mask(message, [secret.to_owned()].iter()), want);
        }
    }
}
