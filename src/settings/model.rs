//! The operator's choice of a language model, and of how far each hook is trusted.

use serde::Deserialize;

use super::ServiceUrl;

crate::model::vocabulary! {
    /// A decision that a model may be asked to make.
    pub enum Hook {
        FileExtensions, NucleiTags, WafPresence, BlockPage, TakeoverPage,
        PageType, BasePaths, CrawlOrder, SerializedObject, ToolHealth,
        Preset, ScopeDraft,
    }
}

crate::model::vocabulary! {
    /// In `shadow` the model is asked and its answer logged, but the scan goes on as without it.
    pub enum HookMode { Off, Shadow, Act }
}

crate::model::vocabulary! {
    #[derive(Default)]
    pub enum ModelApi { #[default] Anthropic, Openai }
}

/// The `[model]` table of `vedette.toml`. It has no `Debug`, since it can hold a key.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    pub api: ModelApi,
    /// The API's base URL, including `/v1`. It defaults to that of the API's vendor.
    pub url: Option<ServiceUrl>,
    pub name: String,
    pub key: Option<String>,
    /// The timeout in seconds for one request during a scan.
    pub timeout: u16,
    /// The daily limit on calls, for each organisation in each process.
    pub calls_per_day: u32,
}

impl Default for ModelConfig {
    fn default() -> Self {
        let name = "claude-opus-4-6".to_owned();
        Self {
            api: ModelApi::default(),
            url: None,
            name,
            key: None,
            timeout: 15,
            calls_per_day: 5000,
        }
    }
}
