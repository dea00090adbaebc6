//! Splits HCL into tokens, without recursion and without ever failing.
//!
//! We need a few literals of a module, and leave judging its syntax to the program. A full parser
//! would refuse what a newer language allows, and overflow the stack on deep nesting.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A name or a number, with its dots: `path.module`.
    Word(&'a str),
    /// Begins a string or a heredoc.
    Quote,
    Text(String),
    /// A bracket, or `$` for an interpolation or a directive.
    Open(char),
    /// Ends what `Open` or `Quote` began.
    Close,
    Equals,
    Newline,
    Other,
}

#[derive(Clone, Copy)]
enum Within<'a> {
    Code,
    Quotes,
    Heredoc(&'a str),
    /// A string of a JSON file, which ends with the input.
    Template,
}

struct Scanner<'a> {
    rest: &'a str,
    nesting: Vec<Within<'a>>,
    tokens: Vec<Token<'a>>,
}

pub fn of_code(text: &str) -> Vec<Token<'_>> {
    scan(text.trim_start_matches('\u{feff}'), Vec::new(), Vec::new())
}

pub fn of_template(text: &str) -> Vec<Token<'_>> {
    let mut tokens = scan(text, vec![Within::Template], vec![Token::Quote]);
    tokens.push(Token::Close);
    tokens
}

fn scan<'a>(rest: &'a str, nesting: Vec<Within<'a>>, tokens: Vec<Token<'a>>) -> Vec<Token<'a>> {
    let mut scanner = Scanner {
        rest,
        nesting,
        tokens,
    };
    while let Some(next) = scanner.rest.chars().next() {
        match scanner.nesting.last().copied() {
            None | Some(Within::Code) => scanner.code(next),
            Some(within) => scanner.text(next, within),
        }
    }
    scanner.tokens
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.')
}

impl<'a> Scanner<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        rest.map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, holds: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !holds(c)).unwrap_or(self.rest.len()))
    }

    fn open(&mut self, token: Token<'a>, within: Within<'a>) {
        self.tokens.push(token);
        self.nesting.push(within);
    }

    fn close(&mut self) {
        self.tokens.push(Token::Close);
        self.nesting.pop();
    }

    fn code(&mut self, next: char) {
        if self.skip("#") || self.skip("//") {
            self.take_while(|c| c != '\n');
        } else if self.skip("/*") {
            self.take(self.rest.find("*/").map_or(self.rest.len(), |at| at + 2));
        } else if self.skip("<<-") || self.skip("<<") {
            let marker = self.take_while(is_in_word);
            self.open(Token::Quote, Within::Heredoc(marker));
        } else if is_in_word(next) {
            let word = self.take_while(is_in_word);
            self.tokens.push(Token::Word(word));
        } else {
            self.take(next.len_utf8());
            match next {
                '"' => self.open(Token::Quote, Within::Quotes),
                '{' | '[' | '(' => self.open(Token::Open(next), Within::Code),
                '}' | ']' | ')' => self.close(),
                '=' => self.tokens.push(Token::Equals),
                '\n' => self.tokens.push(Token::Newline),
                _ if next.is_whitespace() => {}
                _ => self.tokens.push(Token::Other),
            }
        }
    }

    fn text(&mut self, next: char, within: Within<'a>) {
        if self.skip("$${") || self.skip("%%{") {
            self.push(next);
            return self.push('{');
        }
        if self.skip("${") || self.skip("%{") {
            return self.open(Token::Open('$'), Within::Code);
        }
        self.take(next.len_utf8());
        match (within, next) {
            (Within::Quotes, '"') => self.close(),
            (Within::Quotes, '\\') => {
                let escaped = self.escaped();
                self.push(escaped);
            }
            (Within::Heredoc(marker), '\n') => {
                let line = self.rest.split('\n').next().unwrap_or_default();
                self.push('\n');
                if line.trim() == marker {
                    self.take(line.len());
                    self.close();
                }
            }
            _ => self.push(next),
        }
    }

    fn escaped(&mut self) -> char {
        let letter = self.rest.chars().next();
        self.take(letter.map_or(0, char::len_utf8));
        let digits = match letter.unwrap_or('\\') {
            'n' => return '\n',
            'r' => return '\r',
            't' => return '\t',
            'u' => 4,
            'U' => 8,
            other => return other,
        };
        let number = self.rest.get(..digits);
        let number = number.and_then(|number| u32::from_str_radix(number, 16).ok());
        self.take(number.map_or(0, |_| digits));
        number.and_then(char::from_u32).unwrap_or('?')
    }

    fn push(&mut self, c: char) {
        match self.tokens.last_mut() {
            Some(Token::Text(text)) => text.push(c),
            _ => self.tokens.push(Token::Text(c.into())),
        }
    }
}
