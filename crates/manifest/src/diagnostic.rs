//! What went wrong with a user's input: the object, the place, the cause and the next step.

use std::fmt;
use std::sync::Arc;

/// A line of a file, with the path relative to the root of its tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: Arc<str>,
    /// Counted from 1. Zero stands for the file as a whole.
    pub line: u32,
}

impl Location {
    pub fn new(file: impl Into<Arc<str>>, line: u32) -> Self {
        Self {
            file: file.into(),
            line,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

/// An error or a warning. It prints as one line, fit for a condition or a log.
///
/// It never quotes a value from a Secret, and holds no text of the file: a terminal that wants a
/// snippet reads it from `at`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    pub object: Option<Box<str>>,
    pub at: Option<Location>,
    pub hint: Option<Box<str>>,
    /// The references that led to `at`, innermost first.
    pub via: Vec<Location>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            object: None,
            at: None,
            hint: None,
            via: Vec::new(),
        }
    }

    /// Sets the place, unless a more exact one is known already.
    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.at.get_or_insert(location);
        self
    }

    /// Sets the object, unless one is known already.
    #[must_use]
    pub fn about(mut self, object: impl fmt::Display) -> Self {
        self.object.get_or_insert_with(|| object.to_string().into());
        self
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<Box<str>>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    #[must_use]
    pub fn via(mut self, reference: Location) -> Self {
        self.via.push(reference);
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(at) = &self.at {
            write!(f, "{at}: ")?;
        }
        if let Some(object) = &self.object {
            write!(f, "{object}: ")?;
        }
        f.write_str(&self.message)?;
        if !self.via.is_empty() {
            let chain: Vec<String> = self.via.iter().map(Location::to_string).collect();
            write!(f, " (reached from {})", chain.join(", from "))?;
        }
        if let Some(hint) = &self.hint {
            write!(f, "; {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}
