//! Operations on a user's API tokens. They need a password sign-in, so no token can create or list
//! another.

use jiff::{SignedDuration, Timestamp};

use super::super::prelude::*;
use super::metadata;
use crate::service::Rank;
use crate::service::tokens::{self, NewToken};
use crate::store::{ReadTx, Token};

pub(super) fn list() -> Tool {
    let description = "Your own, or for an admin all of the organisation's. The newest first.";
    for_signed_in_user(Tool::new(
        metadata("list_tokens", "List tokens", description, Effect::Reads),
        run_list,
    ))
}

pub(super) fn create() -> Tool {
    let description = "It is shown this once, and never does more than you may at the time.";
    for_signed_in_user(Tool::new(
        metadata("create_token", "Create a token", description, Effect::Adds),
        run_create,
    ))
}

pub(super) fn revoke() -> Tool {
    for_signed_in_user(Tool::new(
        metadata(
            "revoke_token",
            "Revoke a token",
            "It ends at once.",
            Effect::Replaces,
        ),
        run_revoke,
    ))
}

#[derive(Deserialize, JsonSchema)]
struct CreateInput {
    #[schemars(length(min = 1, max = 32))]
    #[schemars(extend("items" = { "type": "string", "enum": Permission::ALL }))]
    scopes: Vec<Permission>,
    /// Names or ids to hold it to. By default all.
    #[serde(default)]
    #[schemars(length(max = 100), inner(length(max = 200)))]
    projects: Vec<String>,
    #[serde(default)]
    #[schemars(length(max = 80))]
    label: String,
    /// 90 by default.
    #[schemars(range(min = 1, max = 366))]
    expires_in_days: Option<u16>,
    /// Lets its user approve scope when the client asks, and read the audit log and the metrics.
    #[serde(default)]
    admin: bool,
}

#[derive(Deserialize, JsonSchema)]
struct RevokeInput {
    /// Its id.
    #[schemars(length(max = 12))]
    token: String,
}

#[derive(Serialize, JsonSchema)]
struct Item {
    id: String,
    label: String,
    /// Null for one of the operator's, and for one whose user was removed.
    user: Option<String>,
    scopes: Vec<Permission>,
    /// Ids. Empty for all.
    projects: Vec<String>,
    admin: bool,
    #[schemars(with = "String")]
    created_at: Timestamp,
    #[schemars(with = "Option<String>")]
    expires_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    revoked_at: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
struct Created {
    /// Send it as `Authorization: Bearer SECRET`.
    secret: String,
    #[serde(flatten)]
    item: Item,
}

fn for_signed_in_user(tool: Tool) -> Tool {
    tool.without_project().only_for(Rank::SignedIn)
}

async fn run_list(call: Call, paging: Paging) -> Result<Page<Item>> {
    let (mut tx, mut items) = (call.service.store().begin_read().await?, Vec::new());
    for token in tokens::managed_by(&mut tx, &call.caller).await? {
        items.push(Item::of(&mut tx, token).await?);
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.created_at));
    paging.slice(items, None, PAGE_BUDGET)
}

async fn run_create(call: Call, input: CreateInput) -> Result<Created> {
    let CreateInput {
        scopes,
        projects,
        label,
        expires_in_days,
        admin,
    } = input;
    let lifetime = SignedDuration::from_hours(24 * i64::from(expires_in_days.unwrap_or(90)));
    let expires_at = Some(crate::model::now() + lifetime);
    let new = NewToken {
        label,
        scopes: scopes.into_iter().collect(),
        projects,
        admin,
        expires_at,
    };
    let (tx, secret, token) = call
        .service
        .issue_token(&call.caller, Some(call.caller.signed_in()?), new)
        .await?;
    tx.commit().await?;
    Ok(Created {
        secret,
        item: Item::of(&mut call.service.store().begin_read().await?, token).await?,
    })
}

async fn run_revoke(call: Call, input: RevokeInput) -> Result<Item> {
    let (tx, token) = call.service.revoke(&call.caller, &input.token).await?;
    tx.commit().await?;
    Item::of(&mut call.service.store().begin_read().await?, token).await
}

impl Item {
    async fn of(tx: &mut ReadTx, token: Token) -> Result<Self> {
        let Token {
            id,
            owner,
            label,
            scopes,
            projects,
            admin,
            created_at,
            expires_at,
            revoked_at,
            ..
        } = token;
        let user = tx
            .user(&owner.unwrap_or_default())
            .await?
            .map(|user| user.name);
        let scopes = scopes.into_iter().collect();
        Ok(Self {
            id,
            label,
            user,
            scopes,
            projects,
            admin,
            created_at,
            expires_at,
            revoked_at,
        })
    }
}
