//! The names under which hawser's own options go on a peer's resource.

/// The field manager of the commands' edits.
pub const CLI_FIELD_MANAGER: &str = "hawser-cli";

/// On a unit: the namespace for those of its objects that need one and name none.
pub const DEFAULT_NAMESPACE: &str = "hawser.dev/default-namespace";
