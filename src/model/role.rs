//! A user's role in an organisation, and the permissions that it grants.

use super::Permission;

super::vocabulary! {
    /// An admin is one in every organisation. The others are members of some.
    pub enum Role { Client, Hacker, Admin }
}

impl Role {
    pub fn allows(self, permission: Permission) -> bool {
        match self {
            Self::Client => permission == Permission::Read,
            Self::Hacker => permission.is_default(),
            Self::Admin => true,
        }
    }
}
