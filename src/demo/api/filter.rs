//! Which objects a list or a watch is about.

use serde::Deserialize;

use super::{
    failure::Failure,
    request::{RequestInfo, text},
    store::decode,
};
use crate::model::{Labels, Selector};

pub struct Filter {
    /// The start of the keys in the namespace that was asked for.
    pub prefix: String,
    labels: Selector,
    fields: Vec<FieldTest>,
}

struct FieldTest {
    pointer: String,
    value: String,
    equal: bool,
}

impl Filter {
    pub fn of(target: &RequestInfo) -> Result<Self, Failure> {
        let field_test = |term: &str| {
            let equal = !term.contains("!=");
            let sides = term.split_once("!=").or_else(|| term.split_once("==")).or_else(|| term.split_once('='));
            let (field, value) = sides.ok_or_else(|| Failure::bad_request(format!("invalid selector: {term:?}")))?;
            let pointer = format!("/{}", field.replace("regarding.", "involvedObject.").replace('.', "/"));
            Ok(FieldTest { pointer, value: value.to_owned(), equal })
        };
        let fields = target.query("fieldSelector");
        Ok(Self {
            prefix: if target.namespace.is_empty() { String::new() } else { format!("{}/", target.namespace) },
            labels: Selector::parse(&target.query("labelSelector")).map_err(Failure::bad_request)?,
            fields: fields.split(',').filter(|term| !term.is_empty()).map(field_test).collect::<Result<_, _>>()?,
        })
    }

    pub fn admits(&self, key: &str, object: &[u8]) -> bool {
        key.starts_with(&self.prefix) && self.admits_labels(object) && self.admits_fields(object)
    }

    fn admits_labels(&self, object: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            #[serde(default)]
            labels: Labels,
        }
        self.labels.is_empty()
            || serde_json::from_slice::<Head>(object).is_ok_and(|head| self.labels.matches(&head.metadata.labels))
    }

    fn admits_fields(&self, object: &[u8]) -> bool {
        self.fields.is_empty() || {
            let object = decode(object);
            self.fields.iter().all(|test| (object.pointer(&test.pointer).map_or("", text) == test.value) == test.equal)
        }
    }
}
