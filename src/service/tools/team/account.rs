//! Operations on the caller's own account, and the check for a new release.

use super::super::prelude::*;
use super::{NoInput, metadata};
use crate::model::Role;
use crate::service::Rank;
use crate::service::team::UserChange;

pub(super) fn me() -> Tool {
    let metadata = metadata(
        "get_me",
        "Show the caller",
        "Who the token stands for, and in which organisations.",
        Effect::Reads,
    );
    Tool::new(metadata, run_me).without_project()
}

pub(super) fn sign_out() -> Tool {
    let metadata = metadata(
        "sign_out",
        "Sign out",
        "Ends every sign-in of this user.",
        Effect::Replaces,
    );
    Tool::new(metadata, run_sign_out)
        .without_project()
        .only_for(Rank::SignedIn)
}

pub(super) fn change_password() -> Tool {
    let metadata = metadata(
        "change_password",
        "Change your password",
        "It ends every sign-in of this user.",
        Effect::Replaces,
    );
    Tool::new(metadata, run_change_password)
        .without_project()
        .only_for(Rank::SignedIn)
}

pub(super) fn check_update() -> Tool {
    let metadata = metadata(
        "check_update",
        "Check for a release",
        "Says whether a newer release is out. It installs nothing.",
        Effect::Reads,
    );
    let run = |call: Call, _: NoInput| async move { call.service.check_release().await };
    Tool::new(metadata, run)
        .without_project()
        .only_for(Rank::Admin)
}

#[derive(Serialize, JsonSchema)]
struct Me {
    /// As it stands in the audit log.
    name: String,
    /// Where it acts unless another is named. `role` and `scopes` hold there.
    organization: String,
    role: Role,
    scopes: Vec<Permission>,
    organizations: Vec<Membership>,
}

#[derive(Serialize, JsonSchema)]
struct Membership {
    name: String,
    role: Role,
}

#[derive(Serialize, JsonSchema)]
struct SignedOut {
    signed_out: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Passwords {
    #[schemars(length(max = 256))]
    current_password: String,
    #[schemars(length(min = 12, max = 256))]
    password: String,
}

async fn run_me(call: Call, _: NoInput) -> Result<Me> {
    let caller = call.caller;
    let roles = match &caller.person {
        Some(person) => {
            call.service
                .store()
                .begin_read()
                .await?
                .roles(&person.user)
                .await?
        }
        None => vec![(caller.org_id().clone(), caller.role)],
    };
    Ok(Me {
        name: caller.name,
        organization: caller.org_id,
        role: caller.role,
        scopes: caller.scopes.into_iter().collect(),
        organizations: roles
            .into_iter()
            .map(|(name, role)| Membership {
                name: name.to_string(),
                role,
            })
            .collect(),
    })
}

async fn run_sign_out(call: Call, _: NoInput) -> Result<SignedOut> {
    call.service.sign_out(&call.caller).await?;
    Ok(SignedOut { signed_out: true })
}

async fn run_change_password(call: Call, input: Passwords) -> Result<SignedOut> {
    let user = call.caller.signed_in()?;
    call.service
        .confirm_password(user, input.current_password)
        .await?;
    call.service
        .change_user(
            &user.name,
            UserChange {
                password: Some(input.password),
                ..UserChange::default()
            },
        )
        .await?;
    Ok(SignedOut { signed_out: true })
}
