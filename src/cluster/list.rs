//! Reads a list as it arrives, one object at a time, so that its text is never in memory whole.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{Api, ApiError, Call};

/// The longest wait for the next bytes of an answer.
pub(super) const SILENCE: Duration = Duration::from_secs(25);
/// No object comes near this: etcd refuses one past 1.5 MiB by default.
const LARGEST_OBJECT: usize = 64 << 20;

/// The unread part of a streamed answer.
pub(super) struct Incoming<'a> {
    api: &'a Api,
    /// `None` once it has ended.
    body: Option<Body>,
    pub buffer: BytesMut,
}

impl<'a> Incoming<'a> {
    pub async fn open(api: &'a Api, path: String) -> Result<Self, ApiError> {
        let body = api.open(Call::get(path).deadline(SILENCE)).await?.into_body();
        Ok(Self { api, body: Some(body), buffer: BytesMut::new() })
    }

    /// Adds the next bytes to the buffer. False at the end of the answer.
    pub async fn fill(&mut self) -> Result<bool, ApiError> {
        if self.buffer.len() > LARGEST_OBJECT {
            return Err(ApiError::Garbled(format!("an object is larger than {} MiB", LARGEST_OBJECT >> 20)));
        }
        let Some(body) = &mut self.body else { return Ok(false) };
        let frame = self.api.within(SILENCE, async { body.frame().await.transpose() }).await?;
        if let Some(data) = frame.as_ref().and_then(|frame| frame.data_ref()) {
            self.buffer.extend_from_slice(data);
        }
        self.body.take_if(|_| frame.is_none());
        Ok(frame.is_some())
    }

    /// The next byte that is not white space or a separator, left unread.
    async fn peek(&mut self) -> Result<u8, ApiError> {
        loop {
            match self.buffer.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() || b",:".contains(&byte) => self.buffer.advance(1),
                Some(byte) => return Ok(byte),
                None if self.fill().await? => {}
                None => return Err(ApiError::Garbled("the list ends early".into())),
            }
        }
    }

    /// Reads the next byte if it is `wanted`.
    async fn take(&mut self, wanted: u8) -> Result<bool, ApiError> {
        let found = self.peek().await? == wanted;
        self.buffer.advance(usize::from(found));
        Ok(found)
    }

    async fn value<T: DeserializeOwned>(&mut self) -> Result<T, ApiError> {
        /// With this much at hand, hardly any object is cut off and decoded twice.
        const READ_AHEAD: usize = 64 << 10;
        self.peek().await?;
        let mut wanted = READ_AHEAD;
        loop {
            let mut more = true;
            while more && self.buffer.len() < wanted {
                more = self.fill().await?;
            }
            let mut values = serde_json::Deserializer::from_slice(&self.buffer).into_iter();
            match values.next() {
                Some(Ok(value)) => {
                    let used = values.byte_offset();
                    self.buffer.advance(used);
                    return Ok(value);
                }
                // Doubling keeps the repeated decoding of a large object linear.
                Some(Err(error)) if error.is_eof() && more => wanted = self.buffer.len() * 2,
                Some(Err(error)) => return Err(ApiError::Garbled(error.to_string())),
                None => return Err(ApiError::Garbled("the list ends early".into())),
            }
        }
    }
}

/// Metadata, of a list or of an object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Versioned {
    pub resource_version: String,
}

/// Any object, read for its version alone.
#[derive(Deserialize)]
pub struct Head {
    #[serde(default)]
    pub metadata: Versioned,
}

/// The objects at `path` and the list's resourceVersion. `progress` hears the count as it grows.
pub async fn list<T: DeserializeOwned>(
    api: &Api,
    path: String,
    mut progress: impl FnMut(usize),
) -> Result<(Vec<T>, String), ApiError> {
    let mut incoming = Incoming::open(api, path).await?;
    if !incoming.take(b'{').await? {
        return Err(ApiError::Garbled("it is not JSON".into()));
    }
    let (mut items, mut metadata) = (Vec::new(), None);
    while !incoming.take(b'}').await? {
        match incoming.value::<String>().await?.as_str() {
            "items" if incoming.take(b'[').await? => {
                while !incoming.take(b']').await? {
                    items.push(incoming.value().await?);
                    progress(items.len());
                    // Decoding from a full socket never has to wait, and would keep other tasks from running.
                    tokio::task::coop::consume_budget().await;
                }
            }
            "metadata" => metadata = Some(incoming.value::<Versioned>().await?),
            _ => _ = incoming.value::<IgnoredAny>().await?,
        }
    }
    let metadata = metadata.ok_or_else(|| ApiError::Garbled("it is not a Kubernetes list".into()))?;
    Ok((items, metadata.resource_version))
}
