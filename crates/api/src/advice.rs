//! What to tell a user whose cluster lacks our definitions.

pub const INSTALL_CRDS: &str = "hawser crds | kubectl apply --server-side -f -";
/// Also installs the admission policy without which no approval counts.
pub const INSTALL_WITH_POLICY: &str = "hawser crds --policy | kubectl apply --server-side -f -";

pub fn kind_is_missing(kind: &str) -> String {
    let command = match kind {
        "Plan" | "Approval" => INSTALL_WITH_POLICY,
        _ => INSTALL_CRDS,
    };
    format!("the cluster has no kind {kind}; install it with `{command}`")
}
