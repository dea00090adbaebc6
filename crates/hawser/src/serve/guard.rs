//! How the controller's guard is set.

use engine::guard;

#[derive(clap::Args)]
#[command(next_help_heading = "Guard")]
pub struct GuardArgs {
    /// Whether steps that lose data, or that a Guard names, wait for an approval
    #[arg(long, env = "HAWSER_GUARD", default_value = "on", value_name = "MODE")]
    guard: Mode,

    /// What the rules of a Guard see as `cluster`
    #[arg(
        long,
        env = "HAWSER_CLUSTER_NAME",
        default_value = "in-cluster",
        value_name = "NAME"
    )]
    cluster_name: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    On,
    /// Go ahead, and report what would have been stopped
    Warn,
    /// Delete as Flux does
    Off,
}

impl GuardArgs {
    pub fn options(&self) -> guard::Options {
        guard::Options {
            cluster: self.cluster_name.as_str().into(),
            mode: match self.guard {
                Mode::On => guard::Mode::On,
                Mode::Warn => guard::Mode::Warn,
                Mode::Off => guard::Mode::Off,
            },
        }
    }
}
