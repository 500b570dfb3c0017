//! An answer of the API server that is read as it arrives.

use std::time::Duration;

use bytes::BytesMut;
use chrono::{DateTime, TimeDelta};
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::Instant;

use super::{
    Api, ApiError, Call, span,
    splitter::{LARGEST_VALUE, Source, SplitError, Splitter},
};
use crate::model::{Time, Update, after};

/// The longest wait for the next bytes of an answer.
const SILENCE: Duration = Duration::from_secs(25);

/// The unread part of a streamed answer.
pub(super) struct Incoming {
    api: Api,
    /// `None` once it has ended.
    body: Option<Body>,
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

impl Incoming {
    pub async fn open(api: &Api, call: Call) -> Result<Splitter<Self>, ApiError> {
        let asked = Instant::now();
        let (head, body) = api.open(call.deadline(SILENCE)).await?.into_parts();
        let date = head
            .headers
            .get(http::header::DATE)
            .and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok());
        let date = date.map(|date| ServerDate { date: date.to_utc(), asked, answered: Instant::now() });
        Ok(Splitter::new(Self { api: api.clone(), body: Some(body), date, received: (0, Duration::ZERO) }))
    }
}

impl Source for Incoming {
    type Error = ApiError;

    async fn read_into(&mut self, buffer: &mut BytesMut) -> Result<bool, ApiError> {
        let Some(body) = &mut self.body else { return Ok(false) };
        let waiting_since = Instant::now();
        let frame = self.api.within(SILENCE, async { body.frame().await.transpose() }).await?;
        self.received.1 += waiting_since.elapsed();
        let Some(frame) = frame else {
            self.body = None;
            return Ok(false);
        };
        if let Some(data) = frame.data_ref() {
            self.received.0 += data.len();
            buffer.extend_from_slice(data);
        }
        Ok(true)
    }
}

impl From<SplitError> for ApiError {
    fn from(error: SplitError) -> Self {
        Self::Garbled(match error {
            SplitError::TooLarge => format!("an object is larger than {} MiB", LARGEST_VALUE >> 20),
            SplitError::EndsEarly => "the list ends early".into(),
            SplitError::Invalid(error) => error.to_string(),
        })
    }
}
