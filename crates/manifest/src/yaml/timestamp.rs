//! Recognises the dates and times that Go's YAML libraries do, and writes them as Go's JSON does.

use std::fmt::Write;

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn digits(&mut self, most: usize) -> &'a str {
        let count = self
            .0
            .bytes()
            .take(most)
            .take_while(u8::is_ascii_digit)
            .count();
        let (digits, rest) = self.0.split_at(count);
        self.0 = rest;
        digits
    }

    fn number(&mut self, least: usize, most: usize, limit: u32) -> Option<u32> {
        let digits = self.digits(most);
        let number = digits.parse().ok()?;
        (digits.len() >= least && number <= limit).then_some(number)
    }

    fn one_of(&mut self, choices: &str) -> Option<char> {
        let c = self.0.chars().next().filter(|c| choices.contains(*c))?;
        self.0 = &self.0[1..];
        Some(c)
    }
}

/// The RFC 3339 form of `text`, if it is a timestamp.
pub(super) fn normalize(text: &str) -> Option<String> {
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let mut at = Cursor(text);
    let year = at.number(4, 4, 9999)?;
    at.one_of("-")?;
    let month = at.number(1, 2, 12).filter(|&month| month > 0)?;
    at.one_of("-")?;
    let day = at
        .number(1, 2, days_in(year, month))
        .filter(|&day| day > 0)?;
    let mut out = format!("{year:04}-{month:02}-{day:02}T");
    if at.0.is_empty() {
        return Some(out + "00:00:00Z");
    }
    let zoned = at.one_of("Tt ")? != ' ';
    if !zoned {
        at.0 = at.0.trim_start_matches(' ');
    }
    let hour = at.number(1, 2, 23)?;
    at.one_of(":")?;
    let minute = at.number(1, 2, 59)?;
    at.one_of(":")?;
    let second = at.number(1, 2, 59)?;
    write!(out, "{hour:02}:{minute:02}:{second:02}").ok()?;
    if at.one_of(".,").is_some() {
        let digits = Some(at.digits(usize::MAX)).filter(|digits| !digits.is_empty())?;
        match digits[..digits.len().min(9)].trim_end_matches('0') {
            "" => {}
            fraction => write!(out, ".{fraction}").ok()?,
        }
    }
    let (sign, offset) = match if zoned { at.one_of("Z+-")? } else { 'Z' } {
        'Z' => ('+', 0),
        sign => {
            let hours = at.number(2, 2, 24)?;
            at.one_of(":")?;
            (sign, hours * 60 + at.number(2, 2, 60)?)
        }
    };
    match offset {
        0 => out.push('Z'),
        _ => write!(out, "{sign}{:02}:{:02}", offset / 60, offset % 60).ok()?,
    }
    at.0.is_empty().then_some(out)
}

fn days_in(year: u32, month: u32) -> u32 {
    let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    match month {
        2 => 28 + u32::from(leap),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
