//! Browsing and changing the options that an `.ewp` stores. Each tool's block of them is one page.

use std::collections::BTreeMap;
use std::fmt::Write;

use quick_xml::escape::escape;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::envelope::{self, Answer, enveloped, good};
use super::projects::{About, Chosen};
use super::state;
use crate::limits;
use crate::mcp::aliases::shape::{given, unsupported};
use crate::mcp::{Call, Effect, Tool};
use crate::project::edit::{self, Change, Edit};
use crate::project::{Kind, Project};
use base::{Error, ErrorCode, Result};

const UNKNOWN: &str = "These are the stored values. Their labels and allowed values are known only to IAR's IDE.";

pub fn tools() -> Vec<Tool> {
    use Effect::{Changes, Destructive, ReadOnly};
    vec![
        enveloped("options_create_session", ReadOnly, "Open a configuration's options.", create),
        enveloped("options_get_category_tree", ReadOnly, "The pages of options, as XML.", categories),
        enveloped("options_get_option_tree", ReadOnly, "One page's options and values, as XML.", |call, args: Tree| {
            with_session(call, &args.session_id, |session| good(session.page(&args.tree_id)?))
        }),
        enveloped("options_update_state", Changes, "Change values in the session, not yet in the project.", update),
        enveloped("options_commit", Destructive, "Save the session's changes to the .ewp, with a backup.", commit),
        enveloped("options_destroy_session", ReadOnly, "Close a session, and drop what is not committed.", destroy),
    ]
}

#[derive(Default)]
pub struct Sessions {
    open: BTreeMap<String, Draft>,
    opened: u64,
}

/// One options session.
struct Draft {
    project: Project,
    configuration: String,
    /// Of the project's file, as `stored` was read from it.
    sha256: String,
    /// By names such as `ICCARM/CCOptLevel`. A list has one item on each line.
    stored: Vec<edit::StoredOption>,
    changed: BTreeMap<String, String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Id {
    session_id: String,
}

fn no_session(id: &str) -> Error {
    Error::new(ErrorCode::NoSession, format!("there is no options session `{id}`")).hint("Call options_create_session.")
}

fn with_session<T>(call: &Call, id: &str, work: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
    work(state(call).options.lock().open.get_mut(id).ok_or_else(|| no_session(id))?)
}

fn page_of(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

impl Draft {
    fn read(call: &Call, project: Project, configuration: String) -> Result<Self> {
        let roots = &call.settings.roots;
        let sha256 = Edit::new(&project, None, &[], None, roots)?.sha256();
        let stored = edit::options(&project, &configuration, roots)?;
        Ok(Self { project, configuration, sha256, stored, changed: BTreeMap::new() })
    }

    fn edit(&self, call: &Call, changed: &BTreeMap<String, String>) -> Result<Edit> {
        let set = |(name, value): (&String, &String)| Change::SetOption { name: name.clone(), value: value.clone() };
        let changes = Vec::from_iter(changed.iter().map(set));
        Edit::new(&self.project, Some(&self.configuration), &changes, None, &call.settings.roots)
    }

    /// IAR divides each tool's options further, as in `General-GEN-TARGET`.
    fn page(&self, tree_id: &str) -> Result<Xml> {
        let is_on =
            |page: &str| tree_id.strip_prefix(page).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
        let mut properties = String::new();
        for option in self.stored.iter().filter(|option| is_on(page_of(&option.name))) {
            let value = self.changed.get(&option.name).unwrap_or(&option.value);
            let values: String = value.split('\n').map(|item| format!("<value>{}</value>", escape(item))).collect();
            let _ = writeln!(
                properties,
                "<property id=\"{}\">{values}</property>",
                escape(option.name.replacen('/', ".@", 1))
            );
        }
        if properties.is_empty() {
            return Err(Error::invalid_argument(format!("there is no page `{tree_id}`"))
                .hint("Take its id from options_get_category_tree."));
        }
        let tree_xml = format!("<page id=\"{}\">\n{properties}</page>", escape(tree_id));
        Ok(Xml { tree_id: tree_id.into(), tree_xml, note: UNKNOWN })
    }
}

#[derive(Deserialize, JsonSchema)]
struct CreateArgs {
    #[serde(flatten)]
    chosen: Chosen,
    node_path_or_index: Option<String>,
    /// Changes nothing, since every stored option is shown
    #[serde(default)]
    #[expect(dead_code, reason = "the project's file does not say which are hidden")]
    show_hidden_options: bool,
}

#[derive(Serialize, JsonSchema)]
struct Created {
    session_id: String,
    #[serde(flatten)]
    about: About,
    read_only: bool,
}

fn create(call: &Call, args: CreateArgs) -> Answer<Created> {
    if let Some(node) = given(args.node_path_or_index) {
        return Err(unsupported(format!("node_path_or_index: {node}"), "Only the whole project's options are known."));
    }
    let (project, name) = args.chosen.open(call)?;
    if project.kind != Kind::Iar {
        return Err(Error::new(ErrorCode::Unsupported, format!("{} is not an IAR project", project.name)));
    }
    let (about, session) = (About::new(&project, &name), Draft::read(call, project, name)?);
    let mut sessions = state(call).options.lock();
    if sessions.open.len() >= limits::MAX_OPTION_SESSIONS {
        return Err(Error::new(ErrorCode::LimitExceeded, format!("{} options sessions are open", sessions.open.len()))
            .hint("End some with options_destroy_session."));
    }
    let session_id = sessions.opened.to_string();
    sessions.opened += 1;
    sessions.open.insert(session_id.clone(), session);
    good(Created { session_id, about, read_only: call.settings.policy.read_only })
}

#[derive(Deserialize, JsonSchema)]
struct Tree {
    session_id: String,
    /// A page's id
    tree_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Xml {
    tree_id: String,
    tree_xml: String,
    note: &'static str,
}

fn categories(call: &Call, args: Id) -> Answer<Xml> {
    with_session(call, &args.session_id, |session| {
        let mut pages = Vec::from_iter(session.stored.iter().map(|option| page_of(&option.name)));
        pages.dedup();
        let pages: String =
            pages.iter().map(|page| format!("<page id=\"{0}\" title=\"{0}\"/>\n", escape(*page))).collect();
        good(Xml { tree_id: "pages".into(), tree_xml: format!("<pages>\n{pages}</pages>"), note: UNKNOWN })
    })
}

#[derive(Deserialize, JsonSchema)]
struct UpdateArgs {
    #[serde(flatten)]
    tree: Tree,
    /// Such as [{"optionDefinitionId": "ICCARM.@CCOptLevel", "data": "3"}]. A list's data is a list
    #[schemars(extend("default" = "[]"))]
    updated_json: Option<String>,
    #[schemars(extend("default" = "[]"))]
    created_json: Option<String>,
    #[schemars(extend("default" = "[]"))]
    deleted_json: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewValue {
    option_definition_id: String,
    data: Value,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Rejection {
    option_definition_id: String,
    error_message: String,
}

#[derive(Serialize, JsonSchema)]
struct Updated {
    #[serde(flatten)]
    page: Xml,
    verification_errors: Vec<Rejection>,
}

fn list<T: serde::de::DeserializeOwned>(name: &str, json: Option<String>) -> Result<Vec<T>> {
    serde_json::from_str(&given(json).unwrap_or("[]".into()))
        .map_err(|cause| Error::invalid_argument(format!("`{name}`: {cause}")))
}

fn as_stored(data: &Value) -> String {
    match data {
        Value::String(text) => text.clone(),
        Value::Bool(is_on) => u8::from(*is_on).to_string(),
        Value::Array(items) => Vec::from_iter(items.iter().map(as_stored)).join("\n"),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// If any value is rejected, none is taken.
fn update(call: &Call, args: UpdateArgs) -> Answer<Updated> {
    for (name, json) in [("created_json", args.created_json), ("deleted_json", args.deleted_json)] {
        if !list::<Value>(name, json)?.is_empty() {
            return Err(unsupported(name, "Give the whole new list as `data` in updated_json."));
        }
    }
    let values: Vec<NewValue> = list("updated_json", args.updated_json)?;
    with_session(call, &args.tree.session_id, |session| {
        session.page(&args.tree.tree_id)?;
        let (mut changed, mut verification_errors) = (session.changed.clone(), Vec::new());
        for NewValue { option_definition_id, data } in values {
            let (name, value) = (option_definition_id.replacen(".@", "/", 1), as_stored(&data));
            let is_number = |text: &str| base::parse_number(text.trim_start_matches('-')).is_some();
            let problem = match session.stored.iter().find(|option| option.name == name) {
                None => Some("the project stores no such option".into()),
                Some(old) if is_number(&old.value) && !is_number(&value) => {
                    Some(format!("it is stored as a number, now {}, and its labels are not known", old.value))
                }
                Some(_) => session.edit(call, &[(name.clone(), value.clone())].into()).err().map(|error| error.message),
            };
            verification_errors.extend(problem.map(|error_message| Rejection { option_definition_id, error_message }));
            changed.insert(name, value);
        }
        let problem = verification_errors.first().map(|_| envelope::REJECTED.saying("No value was changed."));
        if problem.is_none() {
            session.changed = changed;
        }
        Ok((Updated { page: session.page(&args.tree.tree_id)?, verification_errors }, problem))
    })
}

#[derive(Serialize, JsonSchema)]
struct Committed {
    session_id: String,
    /// Absent if nothing had changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    backup_path: Option<String>,
}

fn commit(call: &Call, Id { session_id }: Id) -> Answer<Committed> {
    call.settings.policy.check_change("editing a project")?;
    let backups = with_session(call, &session_id, |session| {
        let saved = session.edit(call, &session.changed)?.save(&session.sha256, &call.job);
        let backups = saved.map_err(|error| match error.code {
            ErrorCode::StaleHash => Error::new(error.code, "the project has changed since this session was created")
                .hint("Create another session, and make the changes there."),
            _ => error,
        })?;
        *session = Draft::read(call, session.project.clone(), session.configuration.clone())?;
        Ok(backups)
    })?;
    good(Committed { session_id, backup_path: backups.first().map(|path| call.settings.roots.display(path)) })
}

fn destroy(call: &Call, id: Id) -> Answer<Id> {
    let closed = state(call).options.lock().open.remove(&id.session_id);
    closed.ok_or_else(|| no_session(&id.session_id)).and(good(id))
}
