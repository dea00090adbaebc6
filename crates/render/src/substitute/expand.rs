//! Expands the placeholders of a text, with the grammar of Flux's envsubst.
//!
//! That looks like Bash's but is narrower: `$name` is left alone, `$$` is one `$`, and the operand
//! of most operators is either text or one placeholder, not a mixture.

use std::collections::{BTreeMap, BTreeSet};

use super::operators::{Anchor, End, Operator};

/// How deep placeholders may lie inside each other.
pub const MAX_NESTING: usize = 32;

/// The limit on the bytes that the placeholders of one text read and produce.
pub const MAX_BYTES: usize = 32 << 20;

const MAX_NAMES_SHOWN: usize = 10;

/// Has no `Debug`, because the text may hold a Secret's value.
pub struct Expansion<'a> {
    pub text: String,
    pub uses: Vec<Use<'a>>,
    /// The variables that were needed and not set. Empty in strict mode.
    pub unset: BTreeSet<&'a str>,
}

/// One placeholder that was expanded.
pub struct Use<'a> {
    pub name: &'a str,
    pub result: String,
    /// Where it, or the outermost placeholder around it, starts in the expanded text.
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("a placeholder is malformed: {0}")]
    Syntax(&'static str),
    /// Holds at least one name.
    #[error("variable not set (strict mode): {}", quote_names(.0.iter().map(String::as_str)))]
    Unset(Vec<String>),
    #[error("the slice of '{0}' has a negative length or cuts a character in two")]
    BadSlice(String),
    #[error("placeholders are nested more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("the placeholders of one object read or produce more than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
}

pub(super) fn quote_names<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let shown = names.by_ref().take(MAX_NAMES_SHOWN);
    let list = shown
        .map(|name| format!("'{name}'"))
        .collect::<Vec<_>>()
        .join(", ");
    match names.count() {
        0 => list,
        more => format!("{list} and {more} more"),
    }
}

/// In `strict` mode, a variable that is not set and has no default is an error.
pub fn expand<'a>(
    text: &'a str,
    variables: &BTreeMap<String, String>,
    strict: bool,
) -> Result<Expansion<'a>, Error> {
    let mut expander = Expander {
        rest: text,
        variables,
        depth: 0,
        budget: MAX_BYTES,
        done: Expansion {
            text: String::with_capacity(text.len()),
            uses: Vec::new(),
            unset: BTreeSet::new(),
        },
    };
    while let Some((before, after)) = expander.rest.split_once('$') {
        expander.done.text.push_str(before);
        expander.rest = after;
        if expander.eat("{") {
            let result = expander.placeholder()?;
            expander.done.text.push_str(&result);
        } else {
            expander.eat("$");
            expander.done.text.push('$');
        }
    }
    let mut done = expander.done;
    done.text.push_str(expander.rest);
    if strict && !done.unset.is_empty() {
        return Err(Error::Unset(
            done.unset.into_iter().map(str::to_owned).collect(),
        ));
    }
    Ok(done)
}

struct Expander<'a, 'v> {
    rest: &'a str,
    variables: &'v BTreeMap<String, String>,
    depth: usize,
    budget: usize,
    done: Expansion<'a>,
}

/// Whether `$$`, `\/` and `\\` stand for their second character in an operand.
#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    On,
    Off,
}

impl<'a> Expander<'a, '_> {
    /// Reads what follows a `${`, up to and including its `}`.
    fn placeholder(&mut self) -> Result<String, Error> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(Error::TooDeep);
        }
        let wants_length = self.eat("#");
        let name = self.take_while(|c| c.is_alphanumeric() || c == '_');
        if name.is_empty() {
            return Err(Error::Syntax("it names no variable"));
        }
        let operator = if wants_length {
            Operator::Length
        } else {
            self.operator()?
        };
        if !self.eat("}") {
            return Err(Error::Syntax(
                "a closing brace or a known operator is missing",
            ));
        }
        self.depth -= 1;

        let value = self.variables.get(name);
        if value.is_none() && !matches!(operator, Operator::Default(_)) {
            self.done.unset.insert(name);
        }
        let value = value.map_or("", String::as_str);
        self.budget = self
            .budget
            .checked_sub(operator.cost(value))
            .ok_or(Error::TooLarge)?;
        let result = operator
            .apply(value)
            .ok_or_else(|| Error::BadSlice(name.to_owned()))?;
        self.done.uses.push(Use {
            name,
            result: result.clone(),
            offset: self.done.text.len(),
        });
        Ok(result)
    }

    fn operator(&mut self) -> Result<Operator, Error> {
        // Flux reads `:?` and `:+` as defaults too, unlike a shell.
        if ["=", ":=", ":-", ":?", ":+"]
            .iter()
            .any(|sign| self.eat(sign))
        {
            let mut default = String::new();
            while !self.rest.starts_with('}') {
                default += &self.operand(&['}'], Escapes::Off)?;
            }
            return Ok(Operator::Default(default));
        }
        if self.eat(":") {
            let start = self.operand(&[':', '}'], Escapes::Off)?;
            let length = match self.take_while(|c| c == ':') {
                "" => None,
                _ => Some(self.operand(&['}'], Escapes::Off)?),
            };
            return Ok(Operator::Slice { start, length });
        }
        if self.eat("/") {
            return self.replacement();
        }
        for (sign, end) in [("#", End::Start), ("%", End::Finish)] {
            if self.eat(sign) {
                let longest = self.eat(sign);
                let pattern = self.operand(&['}'], Escapes::Off)?;
                return Ok(Operator::Trim {
                    end,
                    longest,
                    pattern,
                });
            }
        }
        Ok(match self.take_while(|c| c == '^' || c == ',') {
            "" | "^," | ",^" => Operator::Plain,
            signs @ ("^" | "^^" | "," | ",,") => Operator::Case {
                upper: signs.starts_with('^'),
                all: signs.len() == 2,
            },
            _ => return Err(Error::Syntax("it has too many ^ or , signs")),
        })
    }

    fn replacement(&mut self) -> Result<Operator, Error> {
        let anchors = [
            ("/", Anchor::Everywhere),
            ("#", Anchor::At(End::Start)),
            ("%", Anchor::At(End::Finish)),
        ];
        let anchor = anchors.into_iter().find(|(sign, _)| self.eat(sign));
        let old = self.operand(&['/'], Escapes::On)?;
        if self.take_while(|c| c == '/').is_empty() {
            return Err(Error::Syntax(
                "a replacement needs a / after the text to find",
            ));
        }
        let new = match self.rest.starts_with('}') {
            true => None,
            false => Some(self.operand(&['}'], Escapes::On)?),
        };
        let anchor = anchor.map_or(Anchor::First, |(_, anchor)| anchor);
        Ok(Operator::Replace { anchor, old, new })
    }

    /// One placeholder, or the text up to the next placeholder or one of `stops`.
    fn operand(&mut self, stops: &[char], escapes: Escapes) -> Result<String, Error> {
        if self.eat("${") {
            return self.placeholder();
        }
        let mut text = String::new();
        while !self.rest.starts_with("${") && !self.rest.starts_with(stops) {
            let is_escape = ["$$", r"\/", r"\\"]
                .iter()
                .any(|pair| self.rest.starts_with(pair));
            let mut characters = self.rest.chars();
            let next = characters.nth(usize::from(is_escape && escapes == Escapes::On));
            text.push(next.ok_or(Error::Syntax("it is never closed"))?);
            self.rest = characters.as_str();
        }
        match text.is_empty() {
            true => Err(Error::Syntax("an operator has nothing after it")),
            false => Ok(text),
        }
    }

    fn eat(&mut self, start: &str) -> bool {
        self.rest
            .strip_prefix(start)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn run(text: &str, strict: bool) -> Result<String, Error> {
        let variables = [
            ("v", "ab.cd.ab"),
            ("up", "ÉTÉ"),
            ("path", "/a/b"),
            ("n", "2"),
            ("empty", ""),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        expand(text, &variables.into(), strict).map(|done| done.text)
    }

    #[test]
    fn every_form_expands_as_in_flux() {
        for (text, want) in [
            ("$v $ $$ $$$ $${v} $$${v}$", "$v $ $ $$ ${v} $ab.cd.ab$"),
            (
                "${v=x} ${no=x} ${no:=x} ${no:-} ${empty:-x}",
                "ab.cd.ab x x  x",
            ),
            ("${v:+x} ${no:+x} ${no:?x}", "ab.cd.ab x x"),
            ("${no:=a${n}b${no:=c}} ${no:=$$}", "a2bc $$"),
            ("${#v} ${#up}", "8 5"),
            (
                "${v^} ${v^^} ${up,} ${up,,} ${v^,}",
                "Ab.cd.ab AB.CD.AB éTÉ été ab.cd.ab",
            ),
            ("${v:3} ${v:3:2} ${v:${n}:${n}} ${v:20}|", "cd.ab cd .c |"),
            ("${v:3:20} ${v: -2} ${v:1:x}", "cd.ab ab.cd.ab ab.cd.ab"),
            ("${v#*.} ${v##*.} ${v%.*} ${v%%.*}", "cd.ab ab ab.cd ab"),
            (
                "${v#[a-c]?} ${v#[^a]} ${v#[} ${v#*} ${path##*/}",
                ".cd.ab ab.cd.ab ab.cd.ab b.cd.ab b",
            ),
            (
                "${v/ab/x} ${v//ab/x} ${v/#ab/x} ${v/%ab/x}",
                "x.cd.ab x.cd.x x.cd.ab ab.cd.x",
            ),
            (
                r"${v//./} ${v/#ab/} ${path//\//-} ${v/*/x}",
                "abcdab ab.cd.ab -a-b ab.cd.ab",
            ),
        ] {
            assert_eq!(run(text, true).as_deref(), Ok(want), "{text}");
        }
    }

    #[test]
    fn malformed_placeholders_are_refused() {
        for text in [
            "${",
            "${}",
            "${v",
            "${ v }",
            "${a.b}",
            "${v-x}",
            "${v:}",
            "${v#}",
            "${v/a}",
            "${v^^^}",
            "${v#a${n}}",
            "${#v:1}",
            "${v:=x",
            "${{ secrets.token }}",
        ] {
            assert!(matches!(run(text, false), Err(Error::Syntax(_))), "{text}");
        }
        for text in ["${v:2:-1}", "${up:1}"] {
            assert!(
                matches!(run(text, false), Err(Error::BadSlice(_))),
                "{text}"
            );
        }
    }

    #[test]
    fn only_strict_mode_refuses_unset_variables() {
        let text = "[${b}${a^^}${v:=${c}}${empty}]";
        assert_eq!(run(text, false).as_deref(), Ok("[ab.cd.ab]"));
        let message = run(text, true).unwrap_err().to_string();
        assert_eq!(message, "variable not set (strict mode): 'a', 'b', 'c'");
    }

    #[test]
    fn bombs_are_refused() {
        let nested =
            |opening: &str, depth| format!("{}x{}", opening.repeat(depth), "}".repeat(depth));
        assert_eq!(
            run(&nested("${no:=", MAX_NESTING), true).as_deref(),
            Ok("x")
        );
        assert_eq!(run(&nested("${no:=", 100_000), true), Err(Error::TooDeep));
        assert_eq!(
            run(&nested("${v//${empty}/", 20), true),
            Err(Error::TooLarge)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn doubling_each_dollar_protects_any_text(text in r"(\$\{(v|up)|[${}:=#%/\\^,*?\[\]é1-]){0,12}") {
            // Whatever the bare text gives, it must not be a panic.
            let _ = run(&text, false);
            prop_assert_eq!(run(&text.replace('$', "$$"), true), Ok(text));
        }
    }
}
