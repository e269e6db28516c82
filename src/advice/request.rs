//! The request type that every hook builds.

use serde::Serialize;
use serde_json::{Value, json};

use crate::settings::Hook;

/// One decision for the model to make, with an answer of type `T`.
pub struct AdviceRequest<T> {
    pub(super) hook: Hook,
    pub(super) facts: Value,
    /// The JSON Schema that the answer must match.
    pub(super) schema: Value,
    /// The decision without a model. It is the baseline in the log, and applies when there is no
    /// usable answer.
    pub(super) fallback: T,
    /// Tells whether an answer has the same effect as the baseline.
    pub(super) agrees: fn(&T, &T) -> bool,
}

impl<T: Serialize> AdviceRequest<T> {
    pub(super) fn new(hook: Hook, facts: Value, schema: Value, fallback: T) -> Self {
        Self {
            hook,
            facts,
            schema,
            fallback,
            agrees: |answer, baseline| json!(answer) == json!(baseline),
        }
    }
}

impl<T> AdviceRequest<T> {
    pub(super) fn with_agreement(self, agrees: fn(&T, &T) -> bool) -> Self {
        Self { agrees, ..self }
    }

    pub(super) fn instructions(&self) -> String {
        let hook_prompt = match self.hook {
            Hook::FileExtensions => include_str!("../../prompts/hooks/file_extensions.md"),
            Hook::NucleiTags => include_str!("../../prompts/hooks/nuclei_tags.md"),
            Hook::WafPresence => include_str!("../../prompts/hooks/waf_presence.md"),
            Hook::BlockPage => include_str!("../../prompts/hooks/block_page.md"),
            Hook::TakeoverPage => include_str!("../../prompts/hooks/takeover_page.md"),
            Hook::PageType => include_str!("../../prompts/hooks/page_type.md"),
            Hook::BasePaths => include_str!("../../prompts/hooks/base_paths.md"),
            Hook::CrawlOrder => include_str!("../../prompts/hooks/crawl_order.md"),
            Hook::SerializedObject => include_str!("../../prompts/hooks/serialized_object.md"),
            Hook::ToolHealth => include_str!("../../prompts/hooks/tool_health.md"),
            Hook::Preset => include_str!("../../prompts/hooks/preset.md"),
            Hook::ScopeDraft => include_str!("../../prompts/hooks/scope_draft.md"),
        };
        format!(
            "{}\n{hook_prompt}",
            include_str!("../../prompts/hooks/common.md")
        )
    }
}
