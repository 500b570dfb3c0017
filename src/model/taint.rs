//! Taints, and the status of a condition: words from a fixed list, which a cluster may still go beyond.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Str, Time, null_as_default, time_or_absent};

/// Every rule's taint key, and the bootstrap annotation, start with this.
pub const READINESS_PREFIX: &str = "readiness.k8s.io/";

macro_rules! open_enum {
    ($(#[$doc:meta])* $name:ident { $($word:ident),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
        #[serde(from = "Str", into = "Str")]
        pub enum $name {
            $($word,)+
            /// Kept as it came, so that it can be shown and written back.
            Other(Str),
        }

        impl $name {
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$word => stringify!($word),)+
                    Self::Other(word) => word,
                }
            }
        }

        impl From<Str> for $name {
            fn from(word: Str) -> Self {
                match word.as_str() {
                    $(stringify!($word) => Self::$word,)+
                    _ => Self::Other(word),
                }
            }
        }

        impl From<$name> for Str {
            fn from(word: $name) -> Self {
                word.as_str().into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

open_enum! {
    /// What a taint does to pods that do not tolerate it.
    Effect { NoSchedule, PreferNoSchedule, NoExecute }
}

open_enum! {
    /// What a condition says.
    Status { True, False, Unknown }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: Str,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "str::is_empty")]
    pub value: Str,
    pub effect: Effect,
    #[serde(default, deserialize_with = "time_or_absent", skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

impl Taint {
    /// A node holds at most one taint for a key and an effect, whatever its value.
    pub fn same_as(&self, other: &Taint) -> bool {
        self.key == other.key && self.effect == other.effect
    }

    pub fn keeps_pods_off(&self) -> bool {
        matches!(self.effect, Effect::NoSchedule | Effect::NoExecute)
    }

    /// Without its value and its time.
    pub fn key_and_effect(&self) -> Self {
        Self { value: Str::default(), time_added: None, ..self.clone() }
    }

    pub fn is_readiness(&self) -> bool {
        self.key.starts_with(READINESS_PREFIX)
    }
}

/// As kubectl spells it: `key=value:Effect`.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}
