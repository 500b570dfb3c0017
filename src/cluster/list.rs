//! Lists, in pages that suit the link, without the objects that cannot be decoded.

use std::time::Duration;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::time::Instant;

use super::{
    Api, ApiError, Call,
    incoming::{Incoming, ServerDate},
    splitter::Splitter,
};
use crate::model::{Key, Unreadable, clip};

/// The first page measures the link.
const FIRST_PAGE: usize = 100;
/// How long each later page should take. The API server cuts an answer off after 60 s.
const PAGE_TIME: Duration = Duration::from_secs(10);
/// On a link that carries fewer bytes a second, gzip saves more time than it costs the server.
const SLOW_LINK: f64 = 10e6;
/// A shorter wait says more about the machine's load than about the link.
const TELLING_WAIT: Duration = Duration::from_millis(100);

/// Metadata, of a list or of an object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub resource_version: String,
    namespace: String,
    name: String,
    #[serde(rename = "continue")]
    next_page: String,
}

/// Any object, read for its name and version alone.
#[derive(Deserialize)]
pub struct Head {
    #[serde(default)]
    pub metadata: Metadata,
}

impl Head {
    pub(super) fn key(&self) -> Key {
        Key::new(&self.metadata.namespace, &self.metadata.name)
    }

    pub(super) fn unreadable(&self, error: &serde_json::Error) -> Unreadable {
        // The place in a text that nobody sees is of no use.
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        Unreadable { key: self.key(), cause: clip(cause, 300).into() }
    }
}

pub struct Listing<T> {
    pub objects: Vec<T>,
    pub unreadable: Vec<Unreadable>,
    /// The list's resourceVersion.
    pub version: String,
    pub(super) date: Option<ServerDate>,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self { objects: vec![], unreadable: vec![], version: String::new(), date: None }
    }
}

impl<T> Listing<T> {
    /// For a caller whose answer would be wrong if an object were left out.
    pub fn whole(self) -> Result<Vec<T>, ApiError> {
        match self.unreadable.first() {
            Some(Unreadable { key, cause }) => Err(ApiError::Garbled(format!("{key}: {cause}"))),
            None => Ok(self.objects),
        }
    }

    fn len(&self) -> usize {
        self.objects.len() + self.unreadable.len()
    }
}

/// The objects at `path`. `progress` hears the count as it grows.
pub async fn list<T: DeserializeOwned>(
    api: &Api,
    path: String,
    progress: impl FnMut(usize),
) -> Result<Listing<T>, ApiError> {
    list_first(api, path, usize::MAX, progress).await
}

/// Hangs up once it has `most` of them. Such a listing has no version.
pub(super) async fn list_first<T: DeserializeOwned>(
    api: &Api,
    path: String,
    most: usize,
    mut progress: impl FnMut(usize),
) -> Result<Listing<T>, ApiError> {
    let mut listing = Listing::default();
    let (mut limit, mut next_page, mut is_slow) = (FIRST_PAGE, String::new(), false);
    loop {
        let mut call = Call::get(&path).query("limit", &limit.to_string());
        if !next_page.is_empty() {
            call = call.query("continue", &next_page);
        }
        if is_slow {
            call = call.compressed(true);
        }
        let (objects_before, unreadable_before) = (listing.objects.len(), listing.unreadable.len());
        let mut incoming = Incoming::open(api, call).await?;
        let opened = Instant::now();
        let outcome = read_page(&mut incoming, &mut listing, most, &mut progress).await;

        let read = listing.len() - objects_before - unreadable_before;
        let (bytes, waited) = incoming.source.received;
        is_slow |= waited > TELLING_WAIT && (bytes as f64) < SLOW_LINK * waited.as_secs_f64();
        let fitting = objects_in_a_page(read, opened.elapsed());
        match outcome {
            Ok(metadata) if metadata.next_page.is_empty() => {
                return Ok(Listing { version: metadata.resource_version, date: incoming.source.date, ..listing });
            }
            Ok(metadata) => next_page = metadata.next_page,
            // The server ran out of patience, so ask for less. What had come is asked for again.
            Err(_) if read > 0 && fitting <= limit / 2 && opened.elapsed() > PAGE_TIME => {
                listing.objects.truncate(objects_before);
                listing.unreadable.truncate(unreadable_before);
            }
            Err(error) => return Err(error),
        }
        limit = fitting;
    }
}

/// How many objects come in [`PAGE_TIME`], if `read` took `took`.
fn objects_in_a_page(read: usize, took: Duration) -> usize {
    let took = took.max(Duration::from_millis(1));
    ((read.max(1) as f64 * PAGE_TIME.div_duration_f64(took)) as usize).max(1)
}

async fn read_page<T: DeserializeOwned>(
    incoming: &mut Splitter<Incoming>,
    listing: &mut Listing<T>,
    most: usize,
    progress: &mut impl FnMut(usize),
) -> Result<Metadata, ApiError> {
    if !incoming.take(b'{').await? {
        return Err(ApiError::Garbled("it is not JSON".into()));
    }
    let mut metadata = None;
    while !incoming.take(b'}').await? {
        match incoming.value::<String>().await?.as_str() {
            "items" if incoming.take(b'[').await? => {
                while !incoming.take(b']').await? {
                    match incoming.try_value().await? {
                        Ok(object) => listing.objects.push(object),
                        Err(error) => listing.unreadable.push(incoming.value::<Head>().await?.unreadable(&error)),
                    }
                    progress(listing.len());
                    if listing.len() == most {
                        return Ok(Metadata::default());
                    }
                    // Decoding from a full socket never has to wait, and would keep other tasks from running.
                    tokio::task::coop::consume_budget().await;
                }
            }
            "metadata" => metadata = Some(incoming.value().await?),
            _ => _ = incoming.value::<IgnoredAny>().await?,
        }
    }
    metadata.ok_or_else(|| ApiError::Garbled("it is not a Kubernetes list".into()))
}
