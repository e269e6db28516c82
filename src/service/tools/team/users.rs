//! Operations that let a signed-in admin manage organisations, users and memberships.

use super::super::prelude::*;
use super::metadata;
use crate::model::Role;
use crate::service::Rank;
use crate::service::team::{UserChange, UserItem};

pub(super) fn create_organization() -> Tool {
    let metadata = metadata(
        "create_organization",
        "Create an organisation",
        "It begins with no member.",
        Effect::Adds,
    );
    let run = |call: Call, org: Organization| async move {
        call.service.create_org(&org.name).await.map(|()| org)
    };
    for_admin(Tool::new(metadata, run))
}

pub(super) fn list() -> Tool {
    for_admin(Tool::new(
        metadata(
            "list_users",
            "List users",
            "Every user of this server.",
            Effect::Reads,
        ),
        run_list,
    ))
}

pub(super) fn create() -> Tool {
    let metadata = metadata(
        "create_user",
        "Create a user",
        "A user can do nothing until made a member or an admin.",
        Effect::Adds,
    );
    for_admin(Tool::new(metadata, run_create))
}

pub(super) fn update() -> Tool {
    let metadata = metadata(
        "update_user",
        "Change a user",
        "A new password ends the user's sign-ins.",
        Effect::Replaces,
    );
    for_admin(Tool::new(metadata, run_update))
}

pub(super) fn remove() -> Tool {
    let metadata = metadata(
        "remove_user",
        "Remove a user",
        "The user's sign-ins and tokens end too.",
        Effect::Replaces,
    );
    for_admin(Tool::new(
        metadata,
        |call: Call, input: UserName| async move { call.service.remove_user(&input.user).await },
    ))
}

pub(super) fn members() -> Tool {
    let metadata = metadata(
        "list_members",
        "List members",
        "The organisation's hackers and clients.",
        Effect::Reads,
    );
    for_admin(Tool::new(metadata, run_members))
}

pub(super) fn set_member() -> Tool {
    let metadata = metadata(
        "set_member",
        "Give a user a role",
        "It acts at once, on the user's tokens too.",
        Effect::Replaces,
    );
    for_admin(Tool::new(metadata, run_set_member))
}

pub(super) fn remove_member() -> Tool {
    let metadata = metadata(
        "remove_member",
        "Take a user's role away",
        "It acts at once, on the user's tokens too.",
        Effect::Replaces,
    );
    for_admin(Tool::new(metadata, run_remove_member))
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Organization {
    /// Small letters, digits, `-` and `_`.
    #[schemars(length(max = 64))]
    name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct UserName {
    #[schemars(length(max = 64))]
    user: String,
}

#[derive(Deserialize, JsonSchema)]
struct UserInput {
    #[schemars(length(max = 64))]
    user: String,
    #[schemars(length(min = 12, max = 256))]
    password: Option<String>,
    /// An admin may do everything, in every organisation.
    admin: Option<bool>,
    /// The `sub` of the user's OAuth tokens. Empty to clear it.
    #[schemars(length(max = 255))]
    subject: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Member {
    #[schemars(length(max = 64))]
    user: String,
    #[schemars(extend("enum" = ["hacker", "client"]))]
    role: Role,
}

fn for_admin(tool: Tool) -> Tool {
    tool.without_project().only_for(Rank::SignedInAdmin)
}

async fn run_list(call: Call, paging: Paging) -> Result<Page<UserItem>> {
    let users = call.service.store().begin_read().await?.users().await?;
    paging.slice(
        users.into_iter().map(UserItem::from).collect(),
        None,
        PAGE_BUDGET,
    )
}

async fn run_create(
    call: Call,
    UserInput {
        user,
        password,
        admin,
        subject,
    }: UserInput,
) -> Result<UserItem> {
    call.service
        .create_user(
            &user,
            UserChange {
                password,
                admin,
                subject,
            },
        )
        .await
}

async fn run_update(
    call: Call,
    UserInput {
        user,
        password,
        admin,
        subject,
    }: UserInput,
) -> Result<UserItem> {
    call.service
        .change_user(
            &user,
            UserChange {
                password,
                admin,
                subject,
            },
        )
        .await
}

async fn run_members(call: Call, paging: Paging) -> Result<Page<Member>> {
    let members = call
        .service
        .store()
        .begin_read()
        .await?
        .members(call.caller.org_id())
        .await?;
    paging.slice(
        members
            .into_iter()
            .map(|(user, role)| Member { user, role })
            .collect(),
        None,
        PAGE_BUDGET,
    )
}

async fn run_set_member(call: Call, member: Member) -> Result<Member> {
    call.service
        .set_role(call.caller.org_id(), &member.user, Some(member.role))
        .await?;
    Ok(member)
}

async fn run_remove_member(call: Call, named: UserName) -> Result<UserName> {
    call.service
        .set_role(call.caller.org_id(), &named.user, None)
        .await?;
    Ok(named)
}
