//! This module defines the time axis that every lane and chart of a run's page shares.

/// The time range of a run's page. It maps a history's nanoseconds to positions across the page.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

/// A fraction from 0 to 1, which prints as a CSS percentage.
#[derive(Clone, Copy, PartialEq, PartialOrd, derive_more::Display)]
#[display("{:.3}%", _0 * 100.0)]
pub(crate) struct Percent(pub(crate) f64);

/// A labelled mark on the time axis.
pub(crate) struct Tick {
    pub(crate) at: Percent,
    pub(crate) label: String,
}

impl Axis {
    /// The axis starts at zero, so that its times are the history's own, unless the history's clock
    /// had long been running by its first event.
    pub(crate) fn spanning(first: u64, last: u64) -> Self {
        let start = if first > last.saturating_sub(first) { first } else { 0 };
        Axis { start, end: last.max(start) }
    }

    pub(crate) fn length(&self) -> u64 {
        self.end - self.start
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.length() as f64 / 1e9
    }

    /// Returns the position of `time`, from 0 at the start of the axis to 1 at its end.
    pub(crate) fn share(&self, time: u64) -> f64 {
        (time.saturating_sub(self.start) as f64 / self.length().max(1) as f64).min(1.0)
    }

    /// Returns which of `slots` equal parts of the axis holds `time`.
    pub(crate) fn slot(&self, time: u64, slots: usize) -> usize {
        ((self.share(time) * slots as f64) as usize).min(slots - 1)
    }

    /// Formats a time as `1.204 s`. A run of less than a second gets one more digit, since
    /// milliseconds would not tell its events apart.
    pub(crate) fn stamp(&self, time: u64) -> String {
        let decimals = if self.seconds() < 1.0 { 4 } else { 3 };
        // The fraction is cut and not rounded, to match the times that the terminal prints.
        let nanos = time.saturating_sub(self.start);
        let fraction = format!("{:09}", nanos % 1_000_000_000);
        format!("{}.{} s", nanos / 1_000_000_000, &fraction[..decimals])
    }

    /// Returns about ten ticks for each screenful, when the axis is `zoom` screens long.
    pub(crate) fn ticks(&self, zoom: u32) -> Vec<Tick> {
        let zoom = f64::from(zoom);
        let step = round_up(self.length() as f64 / (11.0 * zoom)).max(1.0) as u64;
        let (unit, name) = if self.seconds() < 1.0 { (1e6, "ms") } else { (1e9, "s") };
        (0..=self.length() / step)
            .map(|count| Tick {
                at: Percent(self.share(self.start + count * step)),
                label: format!("{} {name}", (count * step) as f64 / unit),
            })
            // A label any further right would not fit.
            .filter(|tick| tick.at < Percent(1.0 - 0.06 / zoom))
            .collect()
    }
}

/// Returns the least of 1, 2, 5, 10, 20 and so on that is at least `number`.
pub(crate) fn round_up(number: f64) -> f64 {
    if number <= 0.0 {
        return 1.0;
    }
    let power = 10f64.powi(number.log10().floor() as i32);
    [1.0, 2.0, 5.0]
        .map(|step| step * power)
        .into_iter()
        .find(|&round| round >= number)
        .unwrap_or(10.0 * power)
}
