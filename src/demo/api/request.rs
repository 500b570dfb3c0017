//! What a request's path, query and headers ask for.

use std::borrow::Cow;

use http::{HeaderName, header, request::Parts};
use serde_json::Value;

use super::{
    failure::Failure,
    resource::{self, EVENTS_API_VERSION, Resource},
    view::View,
};

/// A part that the path lacks is empty.
pub struct RequestInfo<'a> {
    pub resource: &'static Resource,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
    pub view: View,
    pub head: &'a Parts,
}

impl<'a> RequestInfo<'a> {
    pub fn parse(head: &'a Parts) -> Result<Self, Failure> {
        let segments: Vec<_> = head.uri.path().trim_matches('/').split('/').collect();
        let (api_version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return Err(Failure::no_such_path()),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (*namespace, rest),
            _ => ("", rest),
        };
        let (plural, name, subresource) = match *rest {
            [plural] => (plural, "", ""),
            [plural, name] => (plural, name, ""),
            [plural, name, subresource] => (plural, name, subresource),
            _ => return Err(Failure::no_such_path()),
        };
        let resource = resource::find(&api_version, plural).ok_or_else(Failure::no_such_path)?;
        let in_scope = if namespace.is_empty() { !resource.namespaced || name.is_empty() } else { resource.namespaced };
        let has_subresource = match subresource {
            "status" => resource.has_status,
            "binding" => *resource == resource::PODS,
            other => other.is_empty(),
        };
        if !in_scope || !has_subresource {
            return Err(Failure::no_such_path());
        }
        let view = if header_text(head, header::ACCEPT).contains("as=PartialObjectMetadata") {
            View::Metadata
        } else if api_version == EVENTS_API_VERSION {
            View::NewEvent
        } else {
            View::Stored
        };
        Ok(Self { resource, namespace, name, subresource, view, head })
    }

    pub fn query(&self, name: &str) -> Cow<'a, str> {
        let mut pairs = form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        !matches!(&*self.query(name), "" | "0" | "false")
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, Failure> {
        let text = self.query(name);
        let number = (!text.is_empty()).then(|| text.parse()).transpose();
        number.map_err(|_| Failure::bad_request(format!("{name} {text:?} is not a number")))
    }

    pub fn is_dry_run(&self) -> bool {
        self.flag("dryRun")
    }

    pub fn is_status(&self) -> bool {
        self.subresource == "status"
    }

    pub fn content_type(&self) -> &str {
        header_text(self.head, header::CONTENT_TYPE).split(';').next().unwrap_or_default()
    }

    /// The `fieldManager`, or else the product in the User-Agent.
    pub fn manager(&self) -> String {
        let agent = header_text(self.head, header::USER_AGENT).split('/').next().unwrap_or_default();
        [&*self.query("fieldManager"), agent].into_iter().find(|name| !name.is_empty()).unwrap_or("unknown").to_owned()
    }
}

fn header_text(head: &Parts, name: HeaderName) -> &str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// A body that is a JSON object.
pub fn object(body: &[u8]) -> Result<Value, Failure> {
    serde_json::from_slice(body).map(Value::Object).map_err(Failure::bad_request)
}

/// The string, or nothing if the value is absent or of another type.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The list's items, or none if the value is absent or of another type.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Sets a field of an object, or removes it when given null.
pub fn set(object: &mut Value, field: &str, value: Value) {
    match (object.as_object_mut(), value) {
        (Some(fields), Value::Null) => _ = fields.shift_remove(field),
        (Some(fields), value) => _ = fields.insert(field.to_owned(), value),
        (None, _) => {}
    }
}
