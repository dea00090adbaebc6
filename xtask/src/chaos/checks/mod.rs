//! What must hold. `outcome` judges where a round ends, and the others what happens on the way.

mod applies;
mod deletions;
mod outcome;
mod secrecy;

use std::fmt;

pub use applies::Applies;
pub use deletions::Deletions;
pub use outcome::Expected;
pub use secrecy::Secrecy;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    EqualsGit,
    WantedStays,
    HeldStays,
    NoOrphan,
    NothingStuck,
    AppliedOnce,
    NoLeak,
    NoCrash,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub check: Check,
    pub detail: String,
}

impl Check {
    pub fn name(self) -> &'static str {
        match self {
            Self::EqualsGit => "equals-git",
            Self::WantedStays => "wanted-stays",
            Self::HeldStays => "held-stays",
            Self::NoOrphan => "no-orphan",
            Self::NothingStuck => "nothing-stuck",
            Self::AppliedOnce => "applied-once",
            Self::NoLeak => "no-leak",
            Self::NoCrash => "no-crash",
        }
    }

    pub fn fails(self, detail: String) -> Finding {
        Finding {
            check: self,
            detail,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.check.name(), self.detail)
    }
}
