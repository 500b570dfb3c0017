//! Reads an answer as it arrives, one JSON value at a time, so that its text is never in memory whole.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use chrono::{DateTime, TimeDelta};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{Api, ApiError, Call, span};
use crate::model::{Time, Update, after};

/// The longest wait for the next bytes of an answer.
const SILENCE: Duration = Duration::from_secs(25);
/// No object comes near this: etcd refuses one past 1.5 MiB by default.
const LARGEST_OBJECT: usize = 64 << 20;

/// The unread part of a streamed answer.
pub(super) struct Incoming<'a> {
    api: &'a Api,
    /// `None` once it has ended.
    body: Option<Body>,
    pub buffer: BytesMut,
    pub date: Option<ServerDate>,
    /// How many bytes of the body have come, and how long we have waited for them.
    pub received: (usize, Duration),
}

/// The `Date` of an answer, which the server read off its clock between two of our instants.
#[derive(Clone, Copy)]
pub(super) struct ServerDate {
    date: Time,
    asked: Instant,
    answered: Instant,
}

impl From<ServerDate> for Update {
    fn from(ServerDate { date, asked, answered }: ServerDate) -> Self {
        // The header has whole seconds.
        let latest = after(date, span(asked.elapsed()) + TimeDelta::seconds(1));
        Self::ServerClock { earliest: after(date, span(answered.elapsed())), latest }
    }
}

impl<'a> Incoming<'a> {
    pub async fn open(api: &'a Api, call: Call) -> Result<Self, ApiError> {
        let asked = Instant::now();
        let (head, body) = api.open(call.deadline(SILENCE)).await?.into_parts();
        let date = head
            .headers
            .get(http::header::DATE)
            .and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok());
        let date = date.map(|date| ServerDate { date: date.to_utc(), asked, answered: Instant::now() });
        Ok(Self { api, body: Some(body), buffer: BytesMut::new(), date, received: (0, Duration::ZERO) })
    }

    /// Adds the next bytes to the buffer. False at the end of the answer.
    pub async fn fill(&mut self) -> Result<bool, ApiError> {
        if self.buffer.len() > LARGEST_OBJECT {
            return Err(ApiError::Garbled(format!("an object is larger than {} MiB", LARGEST_OBJECT >> 20)));
        }
        let Some(body) = &mut self.body else { return Ok(false) };
        let waiting_since = Instant::now();
        let frame = self.api.within(SILENCE, async { body.frame().await.transpose() }).await?;
        self.received.1 += waiting_since.elapsed();
        if let Some(data) = frame.as_ref().and_then(|frame| frame.data_ref()) {
            self.received.0 += data.len();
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
    pub async fn take(&mut self, wanted: u8) -> Result<bool, ApiError> {
        let found = self.peek().await? == wanted;
        self.buffer.advance(usize::from(found));
        Ok(found)
    }

    pub async fn value<T: DeserializeOwned>(&mut self) -> Result<T, ApiError> {
        self.try_value().await?.map_err(|error| ApiError::Garbled(error.to_string()))
    }

    /// A value that is no `T` is left unread.
    pub async fn try_value<T: DeserializeOwned>(&mut self) -> Result<serde_json::Result<T>, ApiError> {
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
                    return Ok(Ok(value));
                }
                // Doubling keeps the repeated decoding of a large object linear.
                Some(Err(error)) if error.is_eof() && more => wanted = self.buffer.len() * 2,
                Some(Err(error)) => return Ok(Err(error)),
                None => return Err(ApiError::Garbled("the list ends early".into())),
            }
        }
    }
}
