//! This module charts what the clients saw over time: throughput, errors, latency and consumer lag.

use floodmark_history::{CallSummary, Phase, View};

use super::consumer_lag;
use super::plot::{Chart, Plot, Polyline, SeriesStyle, ValueScale, extend_level};
use crate::run::axis::{Axis, round_up};
use crate::{Error, text};

const MOST_BUCKETS: usize = 500;
/// With fewer calls than this a rate per second would mislead, so calls are counted instead.
const FEW_CALLS: usize = 200;

/// The clients' calls that ended in one slice of time.
#[derive(Clone, Default)]
struct CallBucket {
    /// The latency of each `ok` call that sent something.
    sends: Vec<u64>,
    /// The latency of each `ok` call that only polled.
    polls: Vec<u64>,
    failed: usize,
    unknown: usize,
}

/// All of a run's client calls, sorted into consecutive slices of time.
struct CallBuckets {
    axis: Axis,
    /// The length of each slice, in nanoseconds.
    width: u64,
    all: Vec<CallBucket>,
    /// Whether the charts show calls per second, and not calls per slice.
    per_second: bool,
}

/// A bucket of calls, with the fractions of the time axis at which it starts and ends.
struct PlacedBucket<'a> {
    from: f64,
    to: f64,
    bucket: &'a CallBucket,
}

pub(super) fn charts(view: View, axis: Axis) -> Result<Vec<Chart>, Error> {
    let calls = || view.calls().filter(|call| matches!(call.f, "send" | "poll" | "txn"));
    let count = calls().count();
    if count == 0 {
        return Ok(Vec::new());
    }
    let buckets = CallBuckets::fill(calls(), count, axis);
    let charts = [
        Some(buckets.throughput()?),
        buckets.errors()?,
        buckets.latency()?,
        Some(lag(view, axis)?),
    ];
    Ok(charts.into_iter().flatten().collect())
}

impl CallBuckets {
    fn fill<'a>(calls: impl Iterator<Item = CallSummary<'a>>, total: usize, axis: Axis) -> Self {
        let wanted = (total / 10).clamp(100, MOST_BUCKETS);
        let width = round_up(axis.length() as f64 / wanted as f64).max(1.0) as u64;
        // The last bucket takes in the remainder, since a sliver of its own would have a wild rate.
        let count = (axis.length() / width).max(1) as usize;
        let mut all = vec![CallBucket::default(); count];
        for call in calls {
            let ended = call.completion.unwrap_or(call.invoke).time;
            let bucket =
                &mut all[((ended.saturating_sub(axis.start) / width) as usize).min(count - 1)];
            let latency = ended.saturating_sub(call.invoke.time);
            match call.outcome {
                Phase::Ok if call.sent > 0 => bucket.sends.push(latency),
                Phase::Ok => bucket.polls.push(latency),
                Phase::Fail => bucket.failed += 1,
                Phase::Info | Phase::Invoke => bucket.unknown += 1,
            }
        }
        for bucket in &mut all {
            bucket.sends.sort_unstable();
            bucket.polls.sort_unstable();
        }
        CallBuckets { axis, width, all, per_second: total >= FEW_CALLS }
    }

    fn placed(&self) -> impl Iterator<Item = PlacedBucket<'_>> {
        let edge = |index: usize| match index == self.all.len() {
            true => 1.0,
            false => self.axis.share(self.axis.start + index as u64 * self.width),
        };
        self.all.iter().enumerate().map(move |(index, bucket)| PlacedBucket {
            from: edge(index),
            to: edge(index + 1),
            bucket,
        })
    }

    fn rate(&self, count: impl Fn(&CallBucket) -> usize) -> Polyline {
        let mut path = Polyline::new();
        for PlacedBucket { from, to, bucket } in self.placed() {
            let seconds = if self.per_second { (to - from) * self.axis.seconds() } else { 1.0 };
            extend_level(&mut path, from, to, count(bucket) as f64 / seconds);
        }
        path
    }

    fn rate_unit(&self) -> String {
        match self.per_second {
            true => "calls per second".to_owned(),
            false => format!("calls per {}", text::duration(self.width)),
        }
    }

    fn throughput(&self) -> Result<Chart, Error> {
        let sends = self.rate(|bucket| bucket.sends.len());
        let polls = self.rate(|bucket| bucket.polls.len());
        let mut series = vec![(SeriesStyle::Area, sends.clone())];
        series.extend(above_zero(SeriesStyle::Dotted, &polls));
        series.extend(above_zero(SeriesStyle::Main, &sends));
        Ok(Chart {
            title: "Throughput",
            unit: self.rate_unit(),
            legend: vec![(SeriesStyle::Main, "ok sends"), (SeriesStyle::Dotted, "ok polls")],
            short: false,
            plots: vec![Plot::draw("", &from_zero(&series), &series)?],
        })
    }

    /// Charts the calls that failed or had an unknown outcome. They get a chart of their own,
    /// because beside the successes they would be too small to see.
    fn errors(&self) -> Result<Option<Chart>, Error> {
        let failed = above_zero(SeriesStyle::Bad, &self.rate(|bucket| bucket.failed));
        let unknown = above_zero(SeriesStyle::Doubt, &self.rate(|bucket| bucket.unknown));
        let scale = from_zero(&[failed.as_slice(), &unknown].concat());
        let outcomes = [("fail", failed), ("info", unknown)];
        let plots = (outcomes.iter().filter(|(_, series)| !series.is_empty()))
            .map(|(name, series)| Plot::draw(name, &scale, series))
            .collect::<Result<Vec<_>, _>>()?;
        Ok((!plots.is_empty()).then(|| Chart {
            title: "Errors",
            unit: self.rate_unit(),
            legend: vec![
                (SeriesStyle::Bad, "fail: did not happen"),
                (SeriesStyle::Doubt, "info: may have happened"),
            ],
            short: true,
            plots,
        }))
    }

    /// Plots the logarithm of the latency that `pick` chooses, as a line for each run of buckets
    /// that have one.
    fn latencies(
        &self,
        style: SeriesStyle,
        pick: impl Fn(&CallBucket) -> Option<&u64>,
    ) -> Vec<(SeriesStyle, Polyline)> {
        let mut paths = vec![Polyline::new()];
        for PlacedBucket { from, to, bucket } in self.placed() {
            match (pick(bucket), paths.last_mut()) {
                (Some(&nanos), Some(path)) => {
                    extend_level(path, from, to, (nanos.max(1_000) as f64).log10())
                }
                _ => paths.push(Polyline::new()),
            }
        }
        paths.into_iter().filter(|path| !path.is_empty()).map(|path| (style, path)).collect()
    }

    fn latency(&self) -> Result<Option<Chart>, Error> {
        let mut series = self.latencies(SeriesStyle::Area, |bucket| bucket.sends.last());
        series.extend(
            self.latencies(SeriesStyle::Dotted, |bucket| bucket.polls.get(bucket.polls.len() / 2)),
        );
        series.extend(
            self.latencies(SeriesStyle::Main, |bucket| bucket.sends.get(bucket.sends.len() / 2)),
        );
        let Some(least) = values(&series).reduce(f64::min) else { return Ok(None) };

        let lowest = least.floor() as u32;
        let highest = (values(&series).fold(least, f64::max).ceil() as u32).max(lowest + 1);
        let step = (highest - lowest).div_ceil(3);
        let decades = (0..=(highest - lowest).div_ceil(step)).map(|count| lowest + count * step);
        let levels =
            decades.map(|power| (f64::from(power), text::duration(10u64.saturating_pow(power))));
        Ok(Some(Chart {
            title: "Latency",
            unit: "of ok calls, on a log scale".to_owned(),
            legend: vec![
                (SeriesStyle::Main, "median send"),
                (SeriesStyle::Area, "slowest send"),
                (SeriesStyle::Dotted, "median poll"),
            ],
            short: false,
            plots: vec![Plot::draw("", &ValueScale(levels.collect()), &series)?],
        }))
    }
}

fn lag(view: View, axis: Axis) -> Result<Chart, Error> {
    // The lag is sampled more finely than it is drawn, so that a short peak still shows.
    const SAMPLES_PER_BUCKET: usize = 8;
    let mut path = Polyline::new();
    let mut from = axis.share(view.time_span().0);
    let mut samples = consumer_lag::unread(view, MOST_BUCKETS * SAMPLES_PER_BUCKET);
    // Final polls end with the history, so the last bucket shows what they left, and not its peak.
    let left = samples.last().map_or(0, |&(_, unread)| unread);
    samples.iter_mut().rev().take(SAMPLES_PER_BUCKET).for_each(|sample| sample.1 = left);
    for samples in samples.chunks(SAMPLES_PER_BUCKET) {
        let to = samples.last().map_or(from, |&(time, _)| axis.share(time));
        let peak = samples.iter().map(|&(_, unread)| unread).max().unwrap_or(0);
        extend_level(&mut path, from, to, peak as f64);
        from = to;
    }
    let mut series = vec![(SeriesStyle::Area, path.clone())];
    series.extend(above_zero(SeriesStyle::Main, &path));
    Ok(Chart {
        title: "Consumer lag",
        unit: format!("records acknowledged and not yet read; {left} at the end"),
        legend: Vec::new(),
        short: true,
        plots: vec![Plot::draw("", &from_zero(&series), &series)?],
    })
}

/// Leaves out the parts of a line that run along zero, so that series do not hide each other there.
fn above_zero(style: SeriesStyle, path: &Polyline) -> Vec<(SeriesStyle, Polyline)> {
    let pieces = path.chunk_by(|a, b| a.1 > 0.0 || b.1 > 0.0);
    pieces.filter(|piece| piece.len() > 1).map(|piece| (style, piece.to_vec())).collect()
}

fn values(series: &[(SeriesStyle, Polyline)]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(|(_, path)| path).map(|point| point.1)
}

fn from_zero(series: &[(SeriesStyle, Polyline)]) -> ValueScale {
    let most = values(series).fold(1.0, f64::max);
    let step = round_up(most / 6.0).max(1.0);
    let top = (most / step).ceil() * step;
    ValueScale(vec![(0.0, "0".to_owned()), (top, text::compact(top))])
}
