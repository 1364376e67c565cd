//! From an activation's histogram to its scale and its zero point.

use crate::{Error, Result};

/// The ends that are tried on each side, evenly from zero to the extreme.
const CANDIDATES: usize = 48;
const STEPS: f64 = 255.0;

/// How the range of an 8-bit activation is chosen. Numbers outside it are clipped, and a wider one rounds more coarsely.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Ranges {
    /// From the least number of all samples to the largest.
    MinMax,
    /// Each end leaves so many percent of the numbers on its inner side, such as 99.999.
    Percentile(f32),
    /// That with the least squared error.
    #[default]
    LeastError,
}

/// Equal bins over a range, which has zero in it. It counts no zeros.
pub(super) struct Histogram {
    pub range: [f32; 2],
    pub counts: Vec<f64>,
}

impl Ranges {
    pub(super) fn validate(self) -> Result<()> {
        match self {
            Self::Percentile(share) if !(share > 50.0 && share <= 100.0) => {
                Err(Error::input("percentile", format!("it must be over 50 and at most 100, not {share}")))
            }
            _ => Ok(()),
        }
    }

    /// The scale and the zero point.
    pub(super) fn choose(self, histogram: &Histogram) -> (f32, i8) {
        let [least, most] = match self {
            Self::MinMax => histogram.range.map(f64::from),
            Self::Percentile(share) => histogram.within(f64::from(share) / 100.0),
            Self::LeastError => histogram.of_least_error(),
        };
        let scale = Some(((most - least) / STEPS) as f32).filter(|own| own.is_normal()).unwrap_or(1.0);
        (scale, (-128.0 - least / f64::from(scale)).round() as i8)
    }
}

impl Histogram {
    /// Where a bin starts, or a part of the way through one.
    fn place(&self, bin: f64) -> f64 {
        let [least, most] = self.range.map(f64::from);
        least + (most - least) * bin / self.counts.len() as f64
    }

    fn within(&self, share: f64) -> [f64; 2] {
        let outside = self.counts.iter().sum::<f64>() * (1.0 - share);
        let clipped = |counts: &mut dyn Iterator<Item = &f64>| {
            counts
                .scan(0.0, |sum, count| Some(*sum + count).inspect(|new| *sum = *new))
                .take_while(|&sum| sum <= outside)
                .count()
        };
        let [below, above] = [clipped(&mut self.counts.iter()), clipped(&mut self.counts.iter().rev())];
        [self.place(below as f64).min(0.0), self.place((self.counts.len() - above) as f64).max(0.0)]
    }

    fn of_least_error(&self) -> [f64; 2] {
        // Each end, with the squared error of clipping there.
        let ends = |extreme: f32| {
            Vec::from_iter((1..=CANDIDATES).rev().map(|part| {
                let end = f64::from(extreme) * part as f64 / CANDIDATES as f64;
                let past = |bin: usize| ((self.place(bin as f64 + 0.5) - end) * end.signum()).max(0.0).powi(2);
                let error = self.counts.iter().enumerate().map(|(bin, count)| count * past(bin)).sum::<f64>();
                (end, if end == 0.0 { 0.0 } else { error })
            }))
        };
        let ([lows, highs], count) = (self.range.map(ends), self.counts.iter().sum::<f64>());
        let error =
            |low: &(f64, f64), high: &(f64, f64)| low.1 + high.1 + count * ((high.0 - low.0) / STEPS).powi(2) / 12.0;
        let pairs = lows.iter().flat_map(|low| highs.iter().map(move |high| (error(low, high), [low.0, high.0])));
        pairs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are candidates").1
    }
}

#[test]
fn one_outlier_is_clipped_unless_the_range_is_min_max() {
    let mut counts = vec![0.0; 1000];
    counts[..100].fill(1e6);
    counts[999] = 1.0;
    let histogram = Histogram { range: [0.0, 255.0], counts };
    assert_eq!(Ranges::MinMax.choose(&histogram), (1.0, -128));
    assert_eq!(Ranges::Percentile(99.999).choose(&histogram), (0.1, -128));
    assert!((0.1..0.15).contains(&Ranges::LeastError.choose(&histogram).0));
    assert_eq!(Ranges::LeastError.choose(&Histogram { range: [0.0; 2], counts: vec![0.0] }), (1.0, -128));
}
