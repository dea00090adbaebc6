//! No Terraform plan is applied twice. It goes by what the program was asked to do.

use std::collections::HashMap;

use super::{Check, Finding};

#[derive(Default)]
pub struct Applies {
    /// How many plans with that checksum are yet to be applied. Two of one second can be alike.
    unused: HashMap<String, u32>,
}

impl Applies {
    /// Takes the new lines of the journal of plans. A plan is shown once, when it has been made.
    pub fn judge(&mut self, journal: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (command, sum) in journal.lines().filter_map(|line| line.split_once(' ')) {
            let unused = self.unused.entry(sum.to_owned()).or_default();
            match (command, *unused) {
                // The file was wiped away under the program.
                _ if sum.is_empty() => {}
                ("show", _) => *unused += 1,
                (_, 0) => findings.push(
                    Check::AppliedOnce.fails(format!("the plan file {sum} was applied again")),
                ),
                _ => *unused -= 1,
            }
        }
        findings
    }
}
