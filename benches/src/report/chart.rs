//! The flows as pictures: a panel of bars for each workload, on a scale of its own.

use std::fmt;

use super::figure::*;
use crate::flow::catalog::{FLOWS, HEADLINE};
use crate::flow::results::Series;
use crate::svg::Svg;

const COLUMNS: usize = 2;
const PANEL_WIDTH: f64 = 450.0;
const TOP: f64 = 54.0;
/// A panel's title, and the space below its bars.
const MARGINS: (f64, f64) = (24.0, 14.0);
const ROW: f64 = 20.0;
const BAR: f64 = 14.0;
const AXIS_LEFT: f64 = 96.0;
const AXIS_LENGTH: f64 = 270.0;

struct Panel<'a> {
    title: String,
    figure: Figure,
    systems: &'a [Series],
}

/// Each chart that has something to show, with its file's name.
pub fn draw_all(results: &[Series]) -> Result<Vec<(&'static str, String)>, fmt::Error> {
    let panels = |in_headline: bool, figures: &dyn Fn(&[Series]) -> Vec<Figure>| {
        let is_headline = |name| FLOWS.iter().any(|flow| flow.name == name && flow.group == HEADLINE);
        let mut panels = Vec::new();
        for systems in results.chunk_by(|a, b| a.workload == b.workload) {
            let workload = systems[0].workload.as_str();
            for figure in figures(systems) {
                if is_headline(workload) == in_headline && is_known(figure, systems) {
                    panels.push(Panel { title: format!("{workload}: {}", figure.heading), figure, systems });
                }
            }
        }
        panels
    };
    let speed = |systems: &[Series]| if is_known(P50, systems) { vec![P50, P99] } else { vec![RATE] };
    let cost = |_: &[Series]| vec![BROKER_CPU, MEMORY];
    let charts = [
        ("speed.svg", "Speed in the headline workloads", panels(true, &speed)),
        ("cost.svg", "What the servers cost in the headline workloads", panels(true, &cost)),
        ("further-speed.svg", "Speed in further workloads", panels(false, &speed)),
        ("further-cost.svg", "What the servers cost in further workloads", panels(false, &cost)),
    ];
    let charts = charts.into_iter().filter(|(_, _, panels)| !panels.is_empty());
    charts.map(|(file, title, panels)| Ok((file, draw(title, &panels)?))).collect()
}

fn is_known(figure: Figure, systems: &[Series]) -> bool {
    systems.iter().any(|series| figure.spread(series).is_some())
}

fn draw(title: &str, panels: &[Panel]) -> Result<String, fmt::Error> {
    let height = |shelf: &[Panel]| {
        let rows = shelf.iter().map(|panel| panel.systems.len()).max().unwrap_or(0);
        MARGINS.0 + ROW * rows as f64 + MARGINS.1
    };
    let page = TOP + panels.chunks(COLUMNS).map(height).sum::<f64>();
    let legend =
        "Bars are medians; lines run from the lowest round to the highest. Each panel has its own scale.";
    let mut svg = Svg::new(PANEL_WIDTH * COLUMNS as f64, page, title, legend)?;
    let mut y = TOP;
    for shelf in panels.chunks(COLUMNS) {
        for (column, panel) in (0..).zip(shelf) {
            panel.draw(&mut svg, PANEL_WIDTH * f64::from(column), y)?;
        }
        y += height(shelf);
    }
    Ok(svg.finish())
}

impl Panel<'_> {
    fn draw(&self, svg: &mut Svg, x: f64, y: f64) -> fmt::Result {
        let better = if self.figure.more_is_better { "more is better" } else { "less is better" };
        svg.line((x + 10.0, y), (x + PANEL_WIDTH - 10.0, y), "")?;
        svg.text(x + 10.0, y + 16.0, "bold", &self.title)?;
        svg.text(x + PANEL_WIDTH - 10.0, y + 16.0, "small end", better)?;

        let spreads = self.systems.iter().filter_map(|series| self.figure.spread(series));
        let longest = spreads.map(|spread| spread.max).fold(f64::MIN_POSITIVE, f64::max);
        let (left, length) = (x + AXIS_LEFT, |value: f64| value / longest * AXIS_LENGTH);
        for (row, series) in (0..).zip(self.systems) {
            let top = y + MARGINS.0 + ROW * f64::from(row);
            let (middle, baseline) = (top + BAR / 2.0, top + BAR - 3.0);
            let weight = if series.system.is_peer() { "" } else { "bold" };
            svg.text(left - 6.0, baseline, &format!("end {weight}"), series.system)?;
            let Some(spread) = self.figure.spread(series) else {
                svg.text(
                    left,
                    baseline,
                    "",
                    if series.failure.is_some() { "failed" } else { "not measured" },
                )?;
                continue;
            };
            svg.bar((left, top), (length(spread.median), BAR), series.system, "")?;
            svg.line((left + length(spread.min), middle), (left + length(spread.max), middle), "ink")?;
            svg.text(left + length(spread.max) + 5.0, baseline, weight, rounded(spread.median))?;
        }
        Ok(())
    }
}
