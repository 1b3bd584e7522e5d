//! This module draws the timeline's charts with plotters, as SVG that stretches to its track and
//! takes its colours from CSS.

use plotters::prelude::*;
use strum::{Display, VariantArray};

use crate::Error;
use crate::run::axis::Percent;

/// plotters rounds to whole units, so the canvas is far larger than any screen.
const CANVAS: (u32, u32) = (20_000, 500);

/// How a series of a chart is drawn. It displays as the CSS class that gives the series its colour
/// and its dashes.
#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
#[strum(prefix = "ink-", serialize_all = "lowercase")]
pub(crate) enum SeriesStyle {
    Grid,
    /// The series is filled down to the foot of the chart.
    Area,
    Main,
    Dotted,
    Bad,
    Doubt,
}

impl SeriesStyle {
    pub(crate) fn is_area(self) -> bool {
        self == SeriesStyle::Area
    }

    /// Returns a placeholder colour, which is later swapped for the style's CSS class. plotters
    /// knows only fixed colours.
    fn sentinel(self) -> RGBColor {
        RGBColor(0, 0, self as u8)
    }
}

/// The points of one series of a chart, each as a fraction of the time axis and a value.
pub(crate) type Polyline = Vec<(f64, f64)>;

/// One chart of the timeline: a heading and a legend over one or more plots.
pub(crate) struct Chart {
    pub(crate) title: &'static str,
    pub(crate) unit: String,
    pub(crate) legend: Vec<(SeriesStyle, &'static str)>,
    /// Whether the chart's plots are drawn at a reduced height.
    pub(crate) short: bool,
    pub(crate) plots: Vec<Plot>,
}

/// One drawing within a chart, with the labels of its vertical axis.
pub(crate) struct Plot {
    /// The name that is shown beside the plot. It is empty where the chart's title says enough.
    pub(crate) name: String,
    /// The labels of the vertical axis from the lowest up, each with its distance from the top.
    pub(crate) labels: Vec<(Percent, String)>,
    /// The drawing holds only numbers and class names, so it is safe to embed without escaping.
    pub(crate) svg: String,
}

/// The vertical axis of a plot: the values that get a grid line and a label, lowest first. The
/// first and the last bound the plot.
pub(crate) struct ValueScale(pub(crate) Vec<(f64, String)>);

impl Plot {
    pub(crate) fn draw(
        name: &str,
        scale: &ValueScale,
        series: &[(SeriesStyle, Polyline)],
    ) -> Result<Self, Error> {
        let low = scale.0.first().map_or(0.0, |level| level.0);
        let high = scale.0.last().map_or(1.0, |level| level.0);
        let height =
            |value: f64| ((value - low) / (high - low).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);

        let grid = scale
            .0
            .iter()
            .map(|&(y, _)| (SeriesStyle::Grid, vec![(0.0, height(y)), (1.0, height(y))]));
        let data = series
            .iter()
            .map(|(style, path)| (*style, path.iter().map(|&(x, y)| (x, height(y))).collect()));
        let svg = draw_unit_square(grid.chain(data)).map_err(Error::new)?;

        let labels = scale.0.iter().map(|(y, label)| (Percent(1.0 - height(*y)), label.clone()));
        Ok(Plot { name: name.to_owned(), labels: labels.collect(), svg: themed(&svg) })
    }
}

fn draw_unit_square(
    series: impl Iterator<Item = (SeriesStyle, Polyline)>,
) -> Result<String, DrawingAreaErrorKind<std::io::Error>> {
    let mut svg = String::new();
    {
        let canvas = SVGBackend::with_string(&mut svg, CANVAS).into_drawing_area();
        let mut chart = ChartBuilder::on(&canvas).build_cartesian_2d(0.0..1.0, 0.0..1.0)?;
        for (style, path) in series.filter(|(_, path)| !path.is_empty()) {
            if style.is_area() {
                chart.draw_series(AreaSeries::new(path, 0.0, style.sentinel()))?;
            } else {
                chart.draw_series(LineSeries::new(path, style.sentinel()))?;
            }
        }
        canvas.present()?;
    }
    Ok(svg)
}

/// Swaps plotters' fixed size for one that stretches, and each sentinel colour for its class.
fn themed(svg: &str) -> String {
    let mut shapes =
        svg.split_once('>').map_or("", |(_, shapes)| shapes).replace(" opacity=\"1\"", "");
    for style in SeriesStyle::VARIANTS {
        let attribute = if style.is_area() { "fill" } else { "stroke" };
        let sentinel = format!("{attribute}=\"#0000{:02X}\"", style.sentinel().2);
        shapes = shapes.replace(&sentinel, &format!("class=\"{style}\""));
    }
    let (width, height) = CANVAS;
    format!(
        r#"<svg viewBox="0 0 {width} {height}" preserveAspectRatio="none" aria-hidden="true">{shapes}"#
    )
}

/// Extends `path` by a level stretch, without adding points to one that is already level.
pub(crate) fn extend_level(path: &mut Polyline, from: f64, to: f64, value: f64) {
    match path.last_mut() {
        Some(last) if last.1 == value => last.0 = to,
        _ => path.extend([(from, value), (to, value)]),
    }
}
