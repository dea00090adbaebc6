//! `hawser approve`: lets one plan go ahead, in the user's own name.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use api::own::approval::{Approval, ApprovalSpec};
use api::own::plan::{Plan, phase};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Client, Resource, ResourceExt};

use super::Exit;
use crate::objects::{Scope, plans};
use crate::output;
use crate::view::one_line;

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// The plan's name, as `hawser plans` shows it. It stands for that content and no other
    plan: String,

    /// How long to wait for the controller to accept the approval. With 0, do not wait
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = crate::serve::records::parse_age)]
    timeout: Duration,

    #[command(flatten)]
    scope: Scope,
}

pub async fn run(args: Args) -> Result<Exit> {
    let client = args.scope.cluster.client().await?;
    let mut found = plans::list(&client, &args.scope).await?;
    found.retain(|plan| plans::is_called(plan, &args.plan));
    let [plan] = &found[..] else {
        ensure!(
            found.is_empty(),
            "several namespaces have a plan of that name; pass -n"
        );
        bail!(
            "there is no plan called '{}'; a change may have replaced it, and `hawser plans` lists all",
            args.plan
        );
    };
    let name = plan.name_any();
    ensure!(
        !plan.spec.grants.is_empty(),
        "a Guard denies the plan {name}, and no approval lifts that; `hawser plans {name}` says which"
    );
    let approval = create(&client, plan).await?;
    let (unit, approver) = (plan.spec.unit.id(), &approval.spec.approver);
    let done = one_line(&format!(
        "{name} approved by {approver}: {} in {unit}",
        plan.spec.summary
    ));
    if !args.timeout.is_zero() {
        let answer = tokio::time::timeout(args.timeout, acceptance(&client, plan, &approval));
        let Ok(accepted) = answer.await else {
            output::note("The Approval is stored, but no controller has taken it up yet.");
            return Ok(Exit::Unready);
        };
        accepted?;
    }
    output::print(format!("{done}\n"))?;
    Ok(Exit::Success)
}

async fn create(client: &Client, plan: &Plan) -> Result<Approval> {
    let reviews: Api<SelfSubjectReview> = Api::all(client.clone());
    let review = reviews
        .create(&PostParams::default(), &SelfSubjectReview::default())
        .await;
    let user = review.context("cannot ask the cluster who you are")?.status;
    let spec = ApprovalSpec {
        plan: plan.name_any(),
        plan_uid: plan.uid().unwrap_or_default(),
        plan_id: plan.spec.id.clone(),
        approver: user
            .and_then(|it| it.user_info?.username)
            .unwrap_or_default(),
    };
    let mut approval = Approval::new("", spec);
    approval.metadata.name = None;
    approval.metadata.generate_name = Some(format!("{}-", plan.name_any()));
    approval.metadata.owner_references = plan.owner_ref(&()).map(|owner| vec![owner]);
    let approvals = Api::namespaced(client.clone(), &plan.namespace().unwrap_or_default());
    let created = approvals.create(&PostParams::default(), &approval).await;
    created.context("cannot approve the plan")
}

/// A plan that is gone has been carried out, or has become needless.
async fn acceptance(client: &Client, plan: &Plan, approval: &Approval) -> Result<()> {
    let namespace = plan.namespace().unwrap_or_default();
    let plans: Api<Plan> = Api::namespaced(client.clone(), &namespace);
    let approvals: Api<Approval> = Api::namespaced(client.clone(), &namespace);
    loop {
        let now = plans.get_opt(&plan.name_any()).await?;
        let is_open = |now: &Plan| {
            now.uid() == plan.uid()
                && now
                    .status
                    .as_ref()
                    .is_none_or(|it| it.phase != phase::APPROVED)
        };
        if !now.as_ref().is_some_and(is_open) {
            return Ok(());
        }
        // An approver need not be allowed to read Approvals.
        let stored = approvals.get_opt(&approval.name_any()).await.ok().flatten();
        if let Some(status) = stored
            .and_then(|it| it.status)
            .filter(|it| !it.refusal.is_empty())
        {
            bail!(
                "the controller refuses the approval: {}",
                one_line(&status.refusal)
            );
        }
        tokio::time::sleep(POLL).await;
    }
}
