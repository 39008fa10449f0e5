//! The failover results as a picture: a pair of bars and the counts for each case.

use std::collections::BTreeMap;
use std::fmt;

use super::{Case, Delay, Outcome};
use crate::svg::Svg;
use crate::system::System;

const WIDTH: f64 = 1060.0;
const TOP: f64 = 76.0;
const ROW: f64 = 30.0;
const BAR: f64 = 11.0;
/// The axis is logarithmic, and begins at the first of these.
const TICKS: [(&str, f64); 5] =
    [("10 ms", 0.01), ("100 ms", 0.1), ("1 s", 1.0), ("10 s", 10.0), ("100 s", 100.0)];
const AXIS_LEFT: f64 = 270.0;
const DECADE: f64 = 100.0;
const COUNTS: [&str; 4] = ["Repeats", "Doubly held", "Uncounted", "Ack errors"];
const COUNTS_LEFT: f64 = 790.0;
const COUNT_WIDTH: f64 = 76.0;

pub fn draw(outcomes: &BTreeMap<Case, Outcome>) -> Result<String, fmt::Error> {
    let height = TOP + ROW * outcomes.len() as f64 + 10.0;
    let title = "The longest delay of any record, and what else went wrong";
    let legend = "Solid: clients of the hurt node, or the jobs of dead workers. Pale: the other clients.";
    let mut svg = Svg::new(WIDTH, height, title, legend)?;
    for (label, seconds) in TICKS {
        let x = position(seconds);
        svg.line((x, TOP), (x, height), "")?;
        svg.text(x, TOP - 8.0, "middle", label)?;
    }
    counts(&mut svg, TOP - 8.0, COUNTS.map(|heading| ("middle", heading)))?;

    let (mut y, mut fault) = (TOP, None);
    for (case, outcome) in outcomes {
        if fault.replace(case.fault) != Some(case.fault) {
            svg.line((0.0, y), (WIDTH, y), "")?;
            svg.text(10.0, y + 19.0, "bold", case.fault)?;
        }
        row(&mut svg, y, case, outcome)?;
        y += ROW;
    }
    Ok(svg.finish())
}

fn row(svg: &mut Svg, y: f64, case: &Case, outcome: &Outcome) -> fmt::Result {
    svg.text(140.0, y + 19.0, "", case.client)?;
    svg.text(215.0, y + 19.0, &format!("bold {}", case.system), case.system)?;
    bar(svg, y + 4.0, case.system, "", outcome.hurt)?;
    if let Some(others) = outcome.others {
        bar(svg, y + 4.0 + BAR, case.system, "pale", others)?;
    }
    let tally = &outcome.tally;
    let figures = [&tally.repeats, &tally.doubly_held, &tally.uncounted, &tally.ack_errors].map(Vec::len);
    counts(
        svg,
        y + 19.0,
        figures.map(|count| (if count == 0 { "middle pale" } else { "middle bold" }, count)),
    )
}

fn bar(svg: &mut Svg, y: f64, system: System, class: &str, delay: Delay) -> fmt::Result {
    let end = position(delay.longest.as_secs_f64()).max(AXIS_LEFT + 1.0);
    svg.bar((AXIS_LEFT, y), (end - AXIS_LEFT, BAR), system, class)?;
    svg.text(end + 4.0, y + BAR - 2.0, "small", delay)
}

fn counts(svg: &mut Svg, y: f64, cells: [(&str, impl fmt::Display); 4]) -> fmt::Result {
    (0..).zip(cells).try_for_each(|(column, (class, cell))| {
        svg.text(COUNTS_LEFT + COUNT_WIDTH * f64::from(column), y, class, cell)
    })
}

fn position(seconds: f64) -> f64 {
    AXIS_LEFT + DECADE * (seconds / TICKS[0].1).log10()
}
