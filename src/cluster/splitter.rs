//! Takes a stream of JSON apart one value at a time, so that its text is never in memory whole.
//!
//! The caller walks the outer layer. Each value is parsed from a buffer, which is several times quicker than from a
//! reader.

use bytes::{Buf, BytesMut};
use serde::de::{DeserializeOwned, IgnoredAny};

/// etcd refuses an object past 1.5 MiB by default, but an audit event can hold the answer to a list.
pub const LARGEST_VALUE: usize = 64 << 20;
/// With this much at hand, hardly any value is cut off and parsed twice.
const READ_AHEAD: usize = 64 << 10;

/// Where the text comes from.
pub trait Source {
    type Error: From<SplitError>;

    /// Appends the next bytes. False at the end.
    async fn read_into(&mut self, buffer: &mut BytesMut) -> Result<bool, Self::Error>;
}

#[derive(Debug)]
pub enum SplitError {
    /// A value is larger than [`LARGEST_VALUE`].
    TooLarge,
    EndsEarly,
    Invalid(serde_json::Error),
}

pub struct Splitter<S> {
    pub source: S,
    /// What has come and is still unread.
    pub buffer: BytesMut,
}

impl<S: Source> Splitter<S> {
    pub fn new(source: S) -> Self {
        Self { source, buffer: BytesMut::new() }
    }

    /// Adds the next bytes to the buffer. False at the end.
    pub async fn fill(&mut self) -> Result<bool, S::Error> {
        if self.buffer.len() > LARGEST_VALUE {
            return Err(SplitError::TooLarge.into());
        }
        self.source.read_into(&mut self.buffer).await
    }

    /// The next byte that is not white space or a separator, left unread. `None` at the end.
    pub async fn peek(&mut self) -> Result<Option<u8>, S::Error> {
        loop {
            match self.buffer.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() || b",:".contains(&byte) => self.buffer.advance(1),
                None if self.fill().await? => {}
                next => return Ok(next),
            }
        }
    }

    /// Reads the next byte if it is `wanted`.
    pub async fn take(&mut self, wanted: u8) -> Result<bool, S::Error> {
        let found = self.peek().await?.ok_or(SplitError::EndsEarly)? == wanted;
        self.buffer.advance(usize::from(found));
        Ok(found)
    }

    pub async fn value<T: DeserializeOwned>(&mut self) -> Result<T, S::Error> {
        Ok(self.try_value().await?.map_err(SplitError::Invalid)?)
    }

    /// A value that is no `T` is left unread.
    pub async fn try_value<T: DeserializeOwned>(&mut self) -> Result<serde_json::Result<T>, S::Error> {
        Ok(self.parse().await?.map(|(value, length)| {
            self.buffer.advance(length);
            value
        }))
    }

    /// The text of the next value.
    pub async fn raw_value(&mut self) -> Result<BytesMut, S::Error> {
        let (IgnoredAny, length) = self.parse().await?.map_err(SplitError::Invalid)?;
        Ok(self.buffer.split_to(length))
    }

    /// The next value and the length of its text, left unread.
    async fn parse<T: DeserializeOwned>(&mut self) -> Result<serde_json::Result<(T, usize)>, S::Error> {
        self.peek().await?;
        let mut wanted = READ_AHEAD;
        loop {
            let mut more = true;
            while more && self.buffer.len() < wanted {
                more = self.fill().await?;
            }
            let mut values = serde_json::Deserializer::from_slice(&self.buffer).into_iter();
            match values.next().ok_or(SplitError::EndsEarly)? {
                // Doubling keeps the repeated parsing of a large value linear.
                Err(error) if error.is_eof() && more => wanted = self.buffer.len() * 2,
                parsed => return Ok(parsed.map(|value| (value, values.byte_offset()))),
            }
        }
    }
}
