//! Prometheus's classic text format.
//!
//! prometheus-client cannot write upstream's series: it spells a bucket `le="1.0"`, and dashboards made for upstream's
//! controller ask for `le="1"`. The prometheus crate can, but most series here are read off the cluster at each scrape,
//! and handing it those takes more code than writing them.

use std::fmt::{Display, Write};

use http::StatusCode;

use super::{Response, respond};

#[derive(Clone, Debug)]
pub struct Histogram {
    bounds: &'static [f64],
    /// One for each bound, and one for the rest.
    counts: Vec<u64>,
    sum: f64,
}

impl Histogram {
    pub fn new(bounds: &'static [f64]) -> Self {
        Self { bounds, counts: vec![0; bounds.len() + 1], sum: 0.0 }
    }

    pub fn observe(&mut self, value: f64) {
        self.counts[self.bounds.partition_point(|bound| *bound < value)] += 1;
        self.sum += value;
    }
}

#[derive(Default)]
pub struct MetricsPage {
    text: String,
    family: String,
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum MetricType {
    Counter,
    Gauge,
    Histogram,
}

impl MetricsPage {
    /// Starts the metric that the next samples belong to.
    pub fn family(&mut self, name: &str, kind: MetricType, help: &str) -> &mut Self {
        _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        name.clone_into(&mut self.family);
        self
    }

    pub fn build_info(&mut self, name: &str) {
        self.family(name, MetricType::Gauge, "The version that is running.");
        self.sample(&[("version", concat!("v", env!("CARGO_PKG_VERSION")))], 1);
    }

    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.line("", labels, value);
    }

    pub fn histogram(&mut self, labels: &[(&str, &str)], histogram: &Histogram) {
        let bounds = histogram.bounds.iter().map(f64::to_string).chain(["+Inf".into()]);
        let mut total = 0;
        for (bound, count) in bounds.zip(&histogram.counts) {
            total += count;
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), total);
        }
        self.line("_sum", labels, histogram.sum);
        self.line("_count", labels, total);
    }

    fn line(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let pairs: Vec<_> = labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
        let labels = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        _ = writeln!(self.text, "{}{suffix}{labels} {value}", self.family);
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn into_response(self) -> Response {
        respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_cumulative_and_include_their_bound() {
        let mut histogram = Histogram::new(&[0.5, 1.0]);
        for value in [0.5, 0.75, 3.0] {
            histogram.observe(value);
        }
        let mut page = MetricsPage::default();
        page.family("t", MetricType::Histogram, "Time.").histogram(&[], &histogram);
        let expected = "# HELP t Time.\n# TYPE t histogram\nt_bucket{le=\"0.5\"} 1\nt_bucket{le=\"1\"} 2\n\
            t_bucket{le=\"+Inf\"} 3\nt_sum 4.25\nt_count 3\n";
        assert_eq!(page.text(), expected);
    }

    #[test]
    fn a_label_value_stays_inside_its_quotes() {
        let mut page = MetricsPage::default();
        page.family("g", MetricType::Gauge, "G.").sample(&[("condition", "a\"} 1\n\\")], 2);
        assert_eq!(page.text().lines().last(), Some(r#"g{condition="a\"} 1\n\\"} 2"#));
    }
}
