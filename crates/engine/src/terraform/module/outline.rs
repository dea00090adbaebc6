//! What one configuration file says of backends, versions and modules, and which paths it names.

use serde_json::Value;

use super::tokens::{self, Token};

/// `terraform`, `backend`, its type, a block within it, and an attribute.
const DEEPEST: usize = 5;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// Top-level attributes, and all within `terraform` and `module` blocks.
    pub items: Vec<Item>,
    pub mentions: Vec<Mention>,
    /// The fixed parts of all strings.
    pub texts: Vec<String>,
}

/// A block or an attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// The types and labels of the blocks around it, and its own.
    pub path: Vec<String>,
    /// Present if it is an attribute with a literal string, number or truth value.
    pub value: Option<String>,
}

/// What may be a file or a directory that the module reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    /// From the file's own module, and not from the root module.
    pub in_module: bool,
    pub path: String,
}

impl Outline {
    pub fn of(bytes: &[u8], json: bool) -> Self {
        let mut outline = Self::default();
        if json {
            let value = serde_json::from_slice(bytes).unwrap_or_default();
            outline.read_json(&value, &mut Vec::new());
        } else {
            let text = String::from_utf8_lossy(bytes);
            let tokens = tokens::of_code(&text);
            outline.read_structure(&tokens);
            outline.read_mentions(&tokens);
        }
        outline
    }

    /// The items below `prefix`, each with the rest of its path.
    pub fn below<'a>(
        &'a self,
        prefix: &'a [&str],
    ) -> impl Iterator<Item = (&'a [String], Option<&'a str>)> {
        self.items.iter().filter_map(move |item| {
            let (head, rest) = item.path.split_at_checked(prefix.len())?;
            (head == prefix).then_some((rest, item.value.as_deref()))
        })
    }

    fn add(&mut self, path: &[String], value: Option<String>) {
        let matters = path.len() == 1 || matches!(&*path[0], "terraform" | "module");
        if matters && path.len() <= DEEPEST {
            let path = path.to_vec();
            self.items.push(Item { path, value });
        }
    }

    /// The parser has limited the depth.
    fn read_json(&mut self, value: &Value, path: &mut Vec<String>) {
        let literal = match value {
            Value::Array(items) => {
                items.iter().for_each(|item| self.read_json(item, path));
                return;
            }
            Value::Object(fields) => {
                if !path.is_empty() {
                    self.add(path, None);
                }
                for (name, field) in fields.iter().filter(|(name, _)| *name != "//") {
                    path.push(name.clone());
                    self.read_json(field, path);
                    path.pop();
                }
                return;
            }
            Value::String(text) => {
                let tokens = tokens::of_template(text);
                self.read_mentions(&tokens);
                literal(&tokens)
            }
            Value::Null => return,
            other => Some(other.to_string()),
        };
        if !path.is_empty() {
            self.add(path, literal);
        }
    }

    fn read_structure(&mut self, mut tokens: &[Token<'_>]) {
        let (mut path, mut depths) = (Vec::<String>::new(), Vec::new());
        loop {
            tokens = match tokens {
                [] => return,
                [Token::Close, rest @ ..] => {
                    path.truncate(depths.pop().unwrap_or(0));
                    rest
                }
                [Token::Word(name), Token::Equals, rest @ ..] => {
                    let (expression, rest) = rest.split_at(expression_length(rest));
                    path.push((*name).to_owned());
                    self.add(&path, literal(expression));
                    path.pop();
                    rest
                }
                [Token::Word(_), ..] => {
                    let (header, rest) = header(tokens);
                    if let [Token::Open('{'), ..] = rest {
                        depths.push(path.len());
                        path.extend(header);
                        self.add(&path, None);
                        &rest[1..]
                    } else {
                        rest
                    }
                }
                _ => &tokens[expression_length(tokens).max(1)..],
            }
        }
    }

    fn read_mentions(&mut self, tokens: &[Token<'_>]) {
        for (at, token) in tokens.iter().enumerate() {
            let (before, after) = (&tokens[..at], &tokens[at + 1..]);
            match token {
                Token::Word(word @ ("path.module" | "path.root" | "path.cwd")) => {
                    let path = match after {
                        [Token::Close, Token::Text(text), after @ ..] if text.starts_with('/') => {
                            paths_in(text, after).next().unwrap_or_default()
                        }
                        _ => "",
                    };
                    self.mention(*word == "path.module", path.trim_start_matches('/'));
                }
                Token::Word(word) if reads_files(word) && names_no_path(after) => {
                    self.mention(false, "");
                }
                Token::Text(text) => {
                    self.texts.push(text.clone());
                    if matches!(before, [.., Token::Word("description"), _, _]) {
                        continue;
                    }
                    // A dot or a slash alone is mostly a separator.
                    let is_relative = |path: &&str| {
                        !path.starts_with('/') && !path.trim_matches(['.', '/']).is_empty()
                    };
                    for path in paths_in(text, after).filter(is_relative) {
                        self.mention(false, path);
                    }
                }
                _ => {}
            }
        }
    }

    fn mention(&mut self, in_module: bool, path: &str) {
        let path = path.to_owned();
        self.mentions.push(Mention { in_module, path });
    }
}

fn header<'t, 'a>(mut tokens: &'t [Token<'a>]) -> (Vec<String>, &'t [Token<'a>]) {
    let mut names = Vec::new();
    loop {
        let (name, rest) = match tokens {
            [Token::Word(word), rest @ ..] => (*word, rest),
            [Token::Quote, Token::Text(text), Token::Close, rest @ ..] => (text.as_str(), rest),
            _ => return (names, tokens),
        };
        names.push(name.to_owned());
        tokens = rest;
    }
}

fn expression_length(tokens: &[Token<'_>]) -> usize {
    let mut depth = 0usize;
    let is_end = |token: &Token<'_>| {
        match token {
            Token::Newline | Token::Close if depth == 0 => return true,
            Token::Open(_) | Token::Quote => depth += 1,
            Token::Close => depth -= 1,
            _ => {}
        }
        false
    };
    tokens.iter().position(is_end).unwrap_or(tokens.len())
}

fn literal(expression: &[Token<'_>]) -> Option<String> {
    match expression {
        [Token::Quote, Token::Close] => Some(String::new()),
        [Token::Quote, Token::Text(text), Token::Close] => Some(text.clone()),
        [Token::Word(word)] if matches!(*word, "true" | "false") || word.parse::<f64>().is_ok() => {
            Some((*word).to_owned())
        }
        _ => None,
    }
}

/// The words of a text. Of one that an interpolation completes, only its directory is known.
fn paths_in<'a>(text: &'a str, after: &[Token<'_>]) -> impl Iterator<Item = &'a str> + use<'a> {
    let goes_on = matches!(after, [Token::Open('$'), ..]);
    let mut words = text
        .split(|c: char| c.is_whitespace() || "\"';|&<>()=,".contains(c))
        .peekable();
    std::iter::from_fn(move || {
        let word = words.next()?;
        let fixed = match word.find(['*', '?']) {
            None if !goes_on || words.peek().is_some() => return Some(word),
            wildcard => &word[..wildcard.unwrap_or(word.len())],
        };
        Some(
            fixed
                .rsplit_once('/')
                .map_or("", |(directory, _)| directory),
        )
    })
}

fn reads_files(function: &str) -> bool {
    function.starts_with("file") || function == "templatefile"
}

/// Whether this is a call whose first argument does not show where it leads.
fn names_no_path(after: &[Token<'_>]) -> bool {
    let [Token::Open('('), arguments @ ..] = after else {
        return false;
    };
    let start = arguments.iter().position(|token| *token != Token::Newline);
    match &arguments[start.unwrap_or(0)..] {
        [Token::Word(word), ..] | [Token::Quote, Token::Open('$'), Token::Word(word), ..] => {
            !word.starts_with("path.")
        }
        [Token::Quote, Token::Text(text), after @ ..] => paths_in(text, after)
            .next()
            .is_none_or(|path| path.trim_matches(['.', '/']).is_empty()),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(text: &str) -> Vec<String> {
        let outline = Outline::of(text.as_bytes(), text.starts_with('{'));
        let show = |item: &Item| match &item.value {
            Some(value) => format!("{}={value}", item.path.join(".")),
            None => item.path.join("."),
        };
        outline.items.iter().map(show).collect()
    }

    #[test]
    fn literals_are_found_whatever_surrounds_them() {
        let text = r#"
            # terraform { backend "a" {} }
            /* terraform {
               backend "b" {} } */
            locals {
              a = "} ${ { x = "}" }["x"] } $${ \" {"
              b = <<-EOT
                terraform { ${"}"}
                EOT
            }
            terraform {
              backend s3 { key = "a\u002fb" }
              required_version = var.x == 1 ? "a" : "b"
            }
            module "m" {
              source = "../m" // "
              count  = 2
            }"#;
        let want = [
            "locals",
            "terraform",
            "terraform.backend.s3",
            "terraform.backend.s3.key=a/b",
            "terraform.required_version",
            "module.m",
            "module.m.source=../m",
            "module.m.count=2",
        ];
        assert_eq!(items(text), want);
        assert_eq!(
            items(r#"{"//": 1, "terraform": [{"backend": {"s3": {"key": "${var.k}"}}}]}"#),
            [
                "terraform",
                "terraform.backend",
                "terraform.backend.s3",
                "terraform.backend.s3.key"
            ]
        );
    }

    #[test]
    fn paths_are_mentioned_as_narrowly_as_they_are_known() {
        for (expression, want) in [
            (r#"file("${path.module}/a/b.txt")"#, &["module:a/b.txt"][..]),
            (r#"file("${path.root}/a/${var.x}.txt")"#, &[":a", ":.txt"]),
            (r#"fileset(path.module, "*.yaml")"#, &["module:"]),
            (r#"fileset(".", "*")"#, &[":"]),
            ("file(var.x)", &[":"]),
            (r#"file("${var.x}")"#, &[":"]),
            (r#"file("a.txt")"#, &[":a.txt"]),
            (r#""sh ./run.sh;ls /etc""#, &[":sh", ":./run.sh", ":ls"]),
            (r#"split(".", var.filename)"#, &[]),
        ] {
            let outline = Outline::of(format!("x = {expression}").as_bytes(), false);
            let show = |m: &Mention| format!("{}:{}", ["", "module"][m.in_module as usize], m.path);
            let mentions: Vec<String> = outline.mentions.iter().map(show).collect();
            assert_eq!(mentions, want, "{expression}");
        }
    }

    #[test]
    fn any_text_is_read_to_its_end() {
        let parts = [
            "\"",
            "${",
            "}",
            "{",
            "<<A",
            "\n",
            "A",
            "\\",
            "u",
            "é",
            "=",
            "/*",
            "#",
            "(",
            " ",
            "path.module",
            "file",
            "/",
            "module",
        ];
        let mut seed = 7u64;
        for _ in 0..5000 {
            let mut text = String::new();
            for _ in 0..16 {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                text.push_str(parts[(seed >> 33) as usize % parts.len()]);
            }
            let outline = Outline::of(text.as_bytes(), false);
            assert!(outline.items.iter().all(|item| !item.path.is_empty()));
        }
        for deep in ["a {", "x = (", "\"${"] {
            let text = format!("module m {{ source = \"./m\" }}\n{}", deep.repeat(100_000));
            assert!(items(&text).contains(&"module.m.source=./m".to_owned()));
        }
    }
}
