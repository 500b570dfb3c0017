//! Checks a rule against the lint and the cluster's other rules.

use super::{Answer, Question};
use crate::cluster::Api;

pub async fn admit(_: &Api, _: &Question<'_>) -> Answer {
    Answer { refusal: Some("this build of nodegate cannot check rules".into()), ..Answer::default() }
}
