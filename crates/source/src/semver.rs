//! Versions and ranges as Flux and Helm read them, which is not how Cargo does.
//!
//! A range is alternatives joined by `||`, each of conditions joined by commas or spaces. A bare
//! `1.2.3` is exact. A part that is missing, `x` or `*` is a wildcard. Pre-releases match only an
//! alternative that names one.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

const MAX_LENGTH: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{text}' is not a semantic {what}; write it like {example}")]
pub struct SemverError {
    text: String,
    what: &'static str,
    example: &'static str,
}

/// A leading `v` and missing parts are accepted. Build metadata takes no part in comparisons.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    numbers: [u64; 3],
    pre_release: Vec<Identifier>,
}

/// Numbers sort before words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

#[derive(Clone, Debug)]
pub struct Range {
    text: String,
    alternatives: Vec<Vec<Condition>>,
}

#[derive(Clone, Debug)]
struct Condition {
    operator: Operator,
    /// Wildcards count as zero here.
    version: Version,
    /// How many of the three numbers precede the first wildcard.
    given: usize,
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come before their prefixes.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

impl Version {
    pub fn is_pre_release(&self) -> bool {
        !self.pre_release.is_empty()
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |version: &Self| (version.numbers, !version.is_pre_release());
        (key(self).cmp(&key(other))).then_with(|| self.pre_release.cmp(&other.pre_release))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Version {
    type Err = SemverError;

    fn from_str(text: &str) -> Result<Self, SemverError> {
        let parsed = parse_version(text, false).map(|(version, _)| version);
        parsed.ok_or_else(|| error(text, "version", "1.2.3 or v2.0.0-rc.1"))
    }
}

/// Also returns how many numbers were given.
fn parse_version(text: &str, wildcards: bool) -> Option<(Version, usize)> {
    let is_word = |part: &str| {
        !part.is_empty()
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, "0"));
    if !build.split('.').all(is_word) {
        return None;
    }
    let (core, pre_release) = text
        .split_once('-')
        .map_or((text, None), |(a, b)| (a, Some(b)));
    let (mut numbers, mut given) = ([0; 3], 0);
    for (index, part) in core.split('.').enumerate() {
        let slot = numbers.get_mut(index)?;
        if wildcards && matches!(part, "x" | "X" | "*") {
            continue;
        }
        let number = part.parse().ok()?;
        if given == index {
            (*slot, given) = (number, given + 1);
        }
    }
    let identifiers = pre_release.into_iter().flat_map(|text| text.split('.'));
    let identifiers = identifiers.map(|part| match part.parse() {
        _ if !is_word(part) || (is_number(part) && part.len() > 1 && part.starts_with('0')) => None,
        Ok(number) => Some(Identifier::Number(number)),
        Err(_) => Some(Identifier::Word(part.to_owned())),
    });
    let pre_release = identifiers.collect::<Option<_>>()?;
    Some((
        Version {
            numbers,
            pre_release,
        },
        given,
    ))
}

impl Range {
    /// Of equal versions, the first. What is no version is passed over.
    pub fn highest<'a>(&self, texts: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let versions = texts.filter_map(|text| Some((text.parse::<Version>().ok()?, text)));
        let matching = versions.filter(|(version, _)| self.matches(version));
        Some(matching.min_by(|(a, _), (b, _)| b.cmp(a))?.1)
    }

    pub fn matches(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|conditions| {
            let names_pre_release = conditions.iter().any(|one| one.version.is_pre_release());
            (names_pre_release || !version.is_pre_release())
                && conditions.iter().all(|one| one.holds(version))
        })
    }
}

impl Condition {
    fn holds(&self, version: &Version) -> bool {
        let own = &self.version;
        // After these operators, Flux and Helm read a lone wildcard as zeros.
        let given = match (self.given, self.operator) {
            (0, Operator::NotEqual | Operator::Above | Operator::Caret) => 3,
            (0, Operator::AtMost) => 2,
            (given, _) => given,
        };
        let against = |count: usize| version.numbers[..count].cmp(&own.numbers[..count]);
        let from_here_sharing = |count: usize| version >= own && against(count).is_eq();
        // Where the version lies against all that the wildcards cover.
        let place = if given == 3 {
            version.cmp(own)
        } else {
            against(given)
        };
        match self.operator {
            Operator::Equal => from_here_sharing(given) && place.is_eq(),
            Operator::NotEqual if given == 2 => {
                place.is_ne() || version.pre_release != own.pre_release
            }
            Operator::NotEqual => place.is_ne(),
            Operator::Above => place.is_gt(),
            Operator::AtLeast => version >= own,
            Operator::Below => version < own,
            Operator::AtMost => place.is_le(),
            Operator::Tilde if given == 3 && own.numbers == [0; 3] => version >= own,
            Operator::Tilde => from_here_sharing(given.min(2)),
            Operator::Caret => {
                let first_not_zero = own.numbers.iter().position(|number| *number != 0);
                from_here_sharing(first_not_zero.map_or(given, |index| index + 1))
            }
        }
    }
}

impl FromStr for Range {
    type Err = SemverError;

    fn from_str(text: &str) -> Result<Self, SemverError> {
        let alternatives = Some(text)
            .filter(|text| text.len() <= MAX_LENGTH)
            .and_then(|text| text.split("||").map(parse_conditions).collect());
        let invalid = || error(text, "version range", "1.2.x, ^1.2 or '>=1.2.0 <2.0.0'");
        Ok(Self {
            text: text.to_owned(),
            alternatives: alternatives.ok_or_else(invalid)?,
        })
    }
}

fn parse_conditions(text: &str) -> Option<Vec<Condition>> {
    let separator = |c: char| c == ',' || c.is_whitespace();
    let mut words = text
        .split(separator)
        .filter(|word| !word.is_empty())
        .peekable();
    let mut conditions = Vec::new();
    let mut add = |operator, text: &str| {
        let (version, given) = parse_version(text, true)?;
        conditions.push(Condition {
            operator,
            version,
            given,
        });
        Some(())
    };
    while let Some(word) = words.next() {
        let spelled = OPERATORS
            .iter()
            .find_map(|(sign, operator)| Some((*operator, word.strip_prefix(sign)?)));
        match spelled {
            Some((operator, "")) => add(operator, words.next()?)?,
            Some((operator, version)) => add(operator, version)?,
            None if words.next_if_eq(&"-").is_some() => {
                add(Operator::AtLeast, word)?;
                add(Operator::AtMost, words.next()?)?;
            }
            None => add(Operator::Equal, word)?,
        }
    }
    Some(conditions).filter(|conditions| !conditions.is_empty())
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn error(text: &str, what: &'static str, example: &'static str) -> SemverError {
    let text = text.chars().take(MAX_LENGTH).collect();
    SemverError {
        text,
        what,
        example,
    }
}
