//! The states, modes and stages of a run.

super::vocabulary! {
    pub enum RunState { Queued, Running, Paused, Completed, Failed, Stopped }
}

super::vocabulary! {
    /// `new` keeps the current version as history. `overwrite` replaces it.
    #[derive(Default)]
    pub enum RunMode { #[default] New, Overwrite }
}

super::vocabulary! {
    pub enum Stage {
        Scope, Sources, Resolve, Guess, Permute, ZoneTransfer, Reverse, Intel, Registry, Ports,
        Sites, Crawl,
        Scripts, Openapi, Graphql, AiSurfaces, Archives, Content, Parameters, VirtualHosts, Origins,
        Scanners, Checks,
    }
}

impl RunState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Stopped)
    }
}
