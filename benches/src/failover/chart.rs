//! The failover results as a picture: a pair of bars and the counts for each case.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::{Case, Delay, Outcome};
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

const STYLE: &str = "text{font-size:12px;font-family:sans-serif;fill:#222}line{stroke:#ddd}.bold{font-weight:bold}\
    .small{font-size:10px}.middle{text-anchor:middle}.bailee{fill:#0072b2}.kafka{fill:#d55e00}.pale{opacity:.4}";

pub fn draw(outcomes: &BTreeMap<Case, Outcome>) -> Result<String, fmt::Error> {
    let height = TOP + ROW * outcomes.len() as f64 + 10.0;
    let mut svg = String::new();
    writeln!(svg, r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}">"#)?;
    writeln!(svg, r#"<style>{STYLE}</style><rect width="100%" height="100%" fill="white"/>"#)?;
    text(&mut svg, 10.0, 20.0, "bold", "The longest delay of any record, and what else went wrong")?;
    let legend = "Dark: clients of the hurt node, or the jobs of dead workers. Pale: the other clients.";
    text(&mut svg, 10.0, 38.0, "", legend)?;
    for (label, seconds) in TICKS {
        let x = position(seconds);
        writeln!(svg, r#"<line x1="{x:.0}" x2="{x:.0}" y1="{TOP}" y2="{height}"/>"#)?;
        text(&mut svg, x, TOP - 8.0, "middle", label)?;
    }
    counts(&mut svg, TOP - 8.0, COUNTS.map(|heading| ("middle", heading)))?;

    let (mut y, mut fault) = (TOP, None);
    for (case, outcome) in outcomes {
        if fault.replace(case.fault) != Some(case.fault) {
            writeln!(svg, r#"<line x2="{WIDTH}" y1="{y}" y2="{y}"/>"#)?;
            text(&mut svg, 10.0, y + 19.0, "bold", case.fault)?;
        }
        row(&mut svg, y, case, outcome)?;
        y += ROW;
    }
    Ok(svg + "</svg>\n")
}

fn row(svg: &mut String, y: f64, case: &Case, outcome: &Outcome) -> fmt::Result {
    text(svg, 140.0, y + 19.0, "", case.client)?;
    text(svg, 215.0, y + 19.0, &format!("bold {}", case.system), case.system)?;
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

fn bar(svg: &mut String, y: f64, system: System, class: &str, delay: Delay) -> fmt::Result {
    let end = position(delay.longest.as_secs_f64()).max(AXIS_LEFT + 1.0);
    let width = end - AXIS_LEFT;
    writeln!(
        svg,
        r#"<rect class="{system} {class}" x="{AXIS_LEFT}" y="{y}" width="{width:.1}" height="{BAR}"/>"#
    )?;
    text(svg, end + 4.0, y + BAR - 2.0, "small", delay)
}

fn counts(svg: &mut String, y: f64, cells: [(&str, impl fmt::Display); 4]) -> fmt::Result {
    (0..).zip(cells).try_for_each(|(column, (class, cell))| {
        text(svg, COUNTS_LEFT + COUNT_WIDTH * f64::from(column), y, class, cell)
    })
}

fn text(svg: &mut String, x: f64, y: f64, class: &str, content: impl fmt::Display) -> fmt::Result {
    writeln!(svg, r#"<text class="{class}" x="{x:.1}" y="{y}">{content}</text>"#)
}

fn position(seconds: f64) -> f64 {
    AXIS_LEFT + DECADE * (seconds / TICKS[0].1).log10()
}
