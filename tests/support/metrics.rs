//! One scrape of Prometheus's text format.

pub struct Metrics(Vec<Sample>);

struct Sample {
    name: String,
    /// Each as `name="value"`. The engine's label values hold no commas.
    labels: Vec<String>,
    value: f64,
}

impl Metrics {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Self(lines.map(|line| Sample::parse(line).unwrap_or_else(|| panic!("bad sample {line:?}"))).collect())
    }

    /// The sum of the series that have this name and at least these labels, or `None` if there are none.
    pub fn get(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let labels: Vec<_> = labels.iter().map(|(label, value)| format!("{label}={value:?}")).collect();
        self.0
            .iter()
            .filter(|sample| sample.name == name && labels.iter().all(|label| sample.labels.contains(label)))
            .map(|sample| sample.value)
            .reduce(|sum, value| sum + value)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|sample| sample.name.as_str())
    }
}

impl Sample {
    fn parse(line: &str) -> Option<Self> {
        let (series, value) = line.rsplit_once(' ')?;
        let (name, labels) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
        let labels = labels.split(',').map(str::to_owned).collect();
        Some(Self { name: name.to_owned(), labels, value: value.parse().ok()? })
    }
}
