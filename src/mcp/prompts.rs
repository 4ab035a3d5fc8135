//! The usual jobs as MCP prompts. Each is a section of the agent skill.

use rmcp::model::{GetPromptResult, Prompt, PromptMessage, Role};

const SKILL: &str = include_str!("../../plugin/skills/stm32-firmware/SKILL.md");

/// Each section's name, title and steps.
fn sections() -> impl Iterator<Item = (String, &'static str, &'static str)> {
    let sections = SKILL.split("\n## ").skip(1).filter_map(|section| section.split_once('\n'));
    sections.map(|(title, steps)| (title.to_lowercase().replace(" a ", " ").replace(' ', "_"), title, steps.trim()))
}

pub fn list() -> Vec<Prompt> {
    sections().map(|(name, title, _)| Prompt::new(name, Some(title), None)).collect()
}

pub fn get(wanted: &str) -> Option<GetPromptResult> {
    let (_, title, steps) = sections().find(|(name, ..)| name == wanted)?;
    let text = format!("{title} with the stm32-mcp tools.\n\n{steps}");
    Some(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
}
