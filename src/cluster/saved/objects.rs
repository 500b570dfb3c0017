//! Decodes objects and lists of them straight into the model's types, from JSON and YAML alike.
//!
//! What an object is must be known before its body is read. It nearly always is, as `kind` comes early. Where it is
//! not, the first reading leaves an [`Outline`], with which a second one cannot miss.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::Value;
use strum::EnumCount;

use crate::model::{Kind, Lists, api_group};

#[derive(Default)]
pub struct Objects {
    pub lists: Lists,
    /// By kind: there was an object of it, or a list of it that may be empty.
    pub present: [bool; Kind::COUNT],
    /// Objects and lists of any kind, with those that were passed over.
    pub recognised: usize,
}

impl Objects {
    pub fn absorb(&mut self, other: Objects) {
        self.lists.append(other.lists);
        self.present = std::array::from_fn(|kind| self.present[kind] || other.present[kind]);
        self.recognised += other.recognised;
    }

    fn decode<'de, D: Deserializer<'de>>(&mut self, kind: Kind, from: D) -> Result<Outline, D::Error> {
        if self.lists.decode(kind, from)?.name.is_empty() {
            return Err(de::Error::custom(format!("one of the {} has no metadata.name", kind.resource())));
        }
        self.present[kind as usize] = true;
        self.recognised += 1;
        Ok(Outline { content: Content::One(kind), ..Outline::default() })
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Content {
    #[default]
    Unsaid,
    One(Kind),
    ListOf(Kind),
    Other,
}

impl Content {
    /// Other groups use the same words: Longhorn has a Node, and OpenKruise a DaemonSet.
    fn of(kind: &Value, api_version: &Value) -> Self {
        let Some(word) = kind.as_str().filter(|word| !word.is_empty()) else { return Self::Unsaid };
        let item = word.strip_suffix("List");
        let group = api_version.as_str().map(api_group);
        let is_meant = |kind: &&Kind| {
            let resource = kind.api_resource();
            let is_its_group =
                |group| group == api_group(resource.api_version) || kind.former_groups().contains(&group);
            resource.kind == item.unwrap_or(word) && group.is_none_or(is_its_group)
        };
        let Some(&kind) = Kind::ALL.iter().find(is_meant) else { return Self::Other };
        match item {
            Some(_) => Self::ListOf(kind),
            None => Self::One(kind),
        }
    }

    fn item(self) -> Option<Kind> {
        if let Self::ListOf(kind) = self { Some(kind) } else { None }
    }
}

#[derive(Default)]
pub struct Outline {
    content: Content,
    items: Vec<Outline>,
    /// Something of ours was passed over before it was known for what it is.
    pub missed: bool,
}

/// The first reading of a document.
pub struct Document(pub Objects, pub Outline);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut objects = Objects::default();
        let outline = Reader { objects: &mut objects, inherited: None, known: None }.deserialize(from)?;
        Ok(Self(objects, outline))
    }
}

impl Outline {
    pub fn reread<'de, D: Deserializer<'de>>(&self, from: D) -> Result<Objects, D::Error> {
        let mut objects = Objects::default();
        Reader { objects: &mut objects, inherited: None, known: Some(self) }.deserialize(from)?;
        Ok(objects)
    }
}

struct Reader<'a> {
    objects: &'a mut Objects,
    /// The kind that the list around it gives its items.
    inherited: Option<Kind>,
    known: Option<&'a Outline>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Outline;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Outline, D::Error> {
        match (self.known.map(|known| known.content).unwrap_or_default(), self.inherited) {
            (Content::One(kind), _) | (Content::Unsaid, Some(kind)) => self.objects.decode(kind, from),
            _ => from.deserialize_any(Items(Reader { inherited: None, ..self })),
        }
    }
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Field {
    ApiVersion,
    Kind,
    Items,
    #[serde(other)]
    Other,
}

/// Reads an object, or a sequence of them whose kind is `inherited`.
struct Items<'a>(Reader<'a>);

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = Outline;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Outline, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = Outline;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E>(self) -> Result<Outline, E> {
        Ok(Outline::default())
    }

    fn visit_none<E>(self) -> Result<Outline, E> {
        Ok(Outline::default())
    }

    /// Such as kubectl's table. The text is not repeated, as it may be anything.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<Outline, E> {
        Err(E::custom("this is plain text, not Kubernetes objects; save them with -o yaml or -o json"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Outline, A::Error> {
        let Reader { objects, inherited, known } = self.0;
        let mut items = Vec::new();
        loop {
            let known = known.and_then(|known| known.items.get(items.len()));
            let Some(item) = sequence.next_element_seed(Reader { objects, inherited, known })? else { break };
            items.push(item);
        }
        Ok(Outline { content: Content::Other, missed: items.iter().any(|item| item.missed), items })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Outline, A::Error> {
        let Reader { objects, known, .. } = self.0;
        let (mut kind, mut api_version) = (Value::Null, Value::Null);
        let (mut list, mut is_whole) = (Outline::default(), true);
        while let Some(field) = map.next_key()? {
            match field {
                Field::ApiVersion => api_version = map.next_value()?,
                Field::Kind => kind = map.next_value()?,
                Field::Items => {
                    let early = if api_version.is_null() { Content::Unsaid } else { Content::of(&kind, &api_version) };
                    let inherited = known.map_or(early, |known| known.content).item();
                    list = map.next_value_seed(Items(Reader { objects, inherited, known }))?;
                }
                Field::Other => {
                    map.next_value::<IgnoredAny>()?;
                    is_whole = false;
                }
            }
            if is_whole
                && !api_version.is_null()
                && let Content::One(kind) = Content::of(&kind, &api_version)
            {
                return objects.decode(kind, MapAccessDeserializer::new(map));
            }
        }
        let content = Content::of(&kind, &api_version);
        objects.recognised += usize::from(content != Content::Unsaid);
        let missed = match content {
            Content::One(_) => true,
            Content::ListOf(kind) => {
                objects.present[kind as usize] = true;
                list.missed || list.items.iter().any(|item| item.content == Content::Unsaid)
            }
            Content::Unsaid | Content::Other => list.missed,
        };
        Ok(Outline { content, items: list.items, missed })
    }
}
