//! One audit event, if it is a write to a node.

use std::{borrow::Cow, sync::LazyLock};

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    analysis::trust::Route,
    model::{Time, null_as_default},
};

/// Most of a log is about other things, and a search is far quicker than a parse.
static NODES: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""nodes""#));
static VERB: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""verb""#));

pub enum Reading<'a> {
    Write(Write<'a>),
    /// An event about something else, or a write that was neither stored nor refused.
    Other,
    Unreadable,
}

pub struct Write<'a> {
    user: User<'a>,
    /// Who impersonated `user`.
    behind: Option<User<'a>>,
    /// Empty when the server refused a create before it read the name.
    pub node: Cow<'a, str>,
    pub verb: Verb,
    pub route: Route,
    pub time: Option<Time>,
    /// The server's reason, if it refused.
    pub refusal: Option<Cow<'a, str>>,
    /// `None` at the Metadata level.
    pub body: Option<&'a RawValue>,
    /// Only at the RequestResponse level.
    pub answer: Option<&'a RawValue>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    Update,
    Patch,
    Delete,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    verb: Verb,
    #[serde(default, borrow, rename = "requestURI")]
    request_uri: Cow<'a, str>,
    #[serde(borrow)]
    user: Option<User<'a>>,
    #[serde(borrow)]
    impersonated_user: Option<User<'a>>,
    #[serde(borrow)]
    object_ref: Option<ObjectRef<'a>>,
    #[serde(borrow)]
    response_status: Option<ResponseStatus<'a>>,
    #[serde(borrow)]
    request_object: Option<&'a RawValue>,
    #[serde(borrow)]
    response_object: Option<&'a RawValue>,
    stage_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User<'a> {
    #[serde(borrow)]
    username: Cow<'a, str>,
    #[serde(deserialize_with = "null_as_default")]
    groups: Vec<Group>,
}

#[derive(PartialEq, Deserialize)]
enum Group {
    #[serde(rename = "system:nodes")]
    Nodes,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectRef<'a> {
    #[serde(borrow)]
    api_group: Cow<'a, str>,
    #[serde(borrow)]
    resource: Cow<'a, str>,
    #[serde(borrow)]
    subresource: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseStatus<'a> {
    code: u16,
    #[serde(borrow)]
    message: Cow<'a, str>,
}

pub fn read(text: &[u8]) -> Reading<'_> {
    if NODES.find(text).is_none() {
        let whole = text.starts_with(b"{") && text.ends_with(b"}") && VERB.find(text).is_some();
        return if whole { Reading::Other } else { Reading::Unreadable };
    }
    match serde_json::from_slice::<Event>(text) {
        Ok(event) => event.into_write().map_or(Reading::Other, Reading::Write),
        Err(_) => Reading::Unreadable,
    }
}

/// Of any event, without parsing it.
pub fn time_of(text: &[u8]) -> Option<Time> {
    let rest = &text[memchr::memmem::rfind(text, br#""stageTimestamp""#)?..];
    std::str::from_utf8(rest.split(|byte| *byte == b'"').nth(3)?).ok()?.parse().ok()
}

impl<'a> Event<'a> {
    fn into_write(self) -> Option<Write<'a>> {
        let object = self.object_ref.filter(|object| object.resource == "nodes" && object.api_group.is_empty())?;
        let route = match (self.verb, &*object.subresource) {
            (Verb::Other, _) => return None,
            (Verb::Create, "") => Route::Registration,
            (_, "") => Route::Update,
            (_, "status") => Route::Status,
            _ => return None,
        };
        // The RequestReceived stage has no status. An admission policy refuses with 422 unless told otherwise.
        let refusal = match self.response_status? {
            ResponseStatus { code: 200..300, .. } => None,
            ResponseStatus { code: 403, message } => Some(message),
            ResponseStatus { code: 400 | 422, message } if message.contains(" denied ") => Some(message),
            _ => return None,
        };
        let query = self.request_uri.split_once('?').map_or("", |(_, query)| query);
        if form_urlencoded::parse(query.as_bytes()).any(|(name, value)| name == "dryRun" && value == "All") {
            return None;
        }
        let (user, behind) = match self.impersonated_user {
            Some(user) => (user, self.user),
            None => (self.user.unwrap_or_default(), None),
        };
        let (time, body) = (self.stage_timestamp, self.request_object);
        Some(Write {
            user,
            behind,
            node: object.name,
            verb: self.verb,
            route,
            time,
            refusal,
            body,
            answer: self.response_object,
        })
    }
}

impl Write<'_> {
    /// The name of the node that wrote, if the writer is one.
    pub fn by_node(&self) -> Option<&str> {
        if self.user.groups.contains(&Group::Nodes) { self.user.username.strip_prefix("system:node:") } else { None }
    }

    pub fn identity(&self) -> String {
        match &self.behind {
            Some(behind) => format!("{} (impersonated by {})", self.user.username, behind.username),
            None => self.user.username.to_string(),
        }
    }
}
