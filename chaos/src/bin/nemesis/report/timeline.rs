//! The picture of a run: its faults in lanes, and below them how long each raw call took.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use crate::check::{Index, Violation};
use crate::history::{Call, Micros, SECOND};

const LEFT: u64 = 110;
const PLOT_WIDTH: u64 = 1200;
const LANE: u64 = 16;
const TOP: u64 = 50;
/// The height of a factor of ten, from 100 µs to 100 s.
const DECADE: f64 = 50.0;
const PLOT_HEIGHT: u64 = 300;
const LEGEND: [(&str, &str); 6] = [
    ("produce", "#2b7bba"),
    ("fetch", "#8fc7a0"),
    ("acknowledge", "#9a86c4"),
    ("failed", "#222"),
    ("unknown", "#f08c00"),
    ("violation", "#d00"),
];

pub fn draw(index: &Index, violations: &[Violation]) -> Result<String, fmt::Error> {
    let end = index.end().max(1);
    let x = |at: Micros| LEFT + at.min(end) * PLOT_WIDTH / end;
    let kinds: BTreeSet<_> = index.faults.iter().map(|span| span.fault.kind).collect();
    let bottom = TOP + LANE * (kinds.len() as u64 + 1) + PLOT_HEIGHT;
    let y = |took: Micros| bottom - ((took.clamp(100, 100 * SECOND) as f64 / 100.0).log10() * DECADE) as u64;

    let (width, height) = (LEFT + PLOT_WIDTH + 30, bottom + 30);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="11">"#
    );
    bar(&mut svg, (0, 0), (width, height), "#fff", "")?;
    label(&mut svg, (8, 24), "#000", &format!("Seed {}", index.setup.seed))?;
    for (place, (name, colour)) in (0..).zip(LEGEND) {
        label(&mut svg, (LEFT + place * 110, 24), colour, &format!("■ {name}"))?;
    }
    for second in (0..=end / SECOND).step_by((end / SECOND / 150 + 1) as usize * 10) {
        bar(&mut svg, (x(second * SECOND), TOP), (1, bottom - TOP), "#eee", "")?;
        label(&mut svg, (x(second * SECOND), bottom + 16), "#555", &format!("{second} s"))?;
    }
    for (power, name) in (3..).zip(["1 ms", "10 ms", "100 ms", "1 s", "10 s"]) {
        bar(&mut svg, (LEFT, y(10_u64.pow(power))), (PLOT_WIDTH, 1), "#eee", "")?;
        label(&mut svg, (LEFT - 50, y(10_u64.pow(power)) + 4), "#555", name)?;
    }

    for (lane, kind) in (0..).zip(kinds) {
        let top = TOP + lane * LANE;
        label(&mut svg, (8, top + 11), "#000", &kind.to_string())?;
        for span in index.faults.iter().filter(|span| span.fault.kind == kind) {
            let size = ((x(span.ended) - x(span.began)).max(2), LANE - 2);
            bar(&mut svg, (x(span.began), top), size, "#c9d3dd", &format!("{:?}", span.fault))?;
            let nodes: String = span.fault.nodes.iter().map(ToString::to_string).collect();
            label(&mut svg, (x(span.began) + 1, top + 11), "#000", &nodes)?;
        }
    }

    // One dot for each place and colour keeps a long run's picture small.
    let dots = index.ops.iter().filter(|op| op.node.is_some() && op.outcome.is_some()).map(|op| {
        let colour = match op.call {
            _ if op.has_failed() => 3,
            _ if !op.is_confirmed() => 4,
            Call::Produce { .. } => 0,
            Call::Fetch => 1,
            _ => 2,
        };
        (colour, x(op.began) / 2 * 2, y(op.ended - op.began) / 2 * 2)
    });
    for (colour, left, top) in dots.collect::<BTreeSet<_>>() {
        bar(&mut svg, (left, top), (2, 2), LEGEND[colour].1, "")?;
    }
    let mut marked = BTreeSet::new();
    for Violation { promise, at, detail } in violations.iter().filter(|it| marked.insert(x(it.at))) {
        bar(&mut svg, (x(*at), TOP - 14), (2, 12), LEGEND[5].1, &format!("{promise:?}: {detail}"))?;
    }
    Ok(svg + "</svg>\n")
}

fn bar(
    svg: &mut String,
    (x, y): (u64, u64),
    (width, height): (u64, u64),
    fill: &str,
    tip: &str,
) -> fmt::Result {
    write!(svg, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}""#)?;
    if tip.is_empty() { writeln!(svg, "/>") } else { writeln!(svg, "><title>{}</title></rect>", escape(tip)) }
}

fn label(svg: &mut String, (x, y): (u64, u64), fill: &str, text: &str) -> fmt::Result {
    writeln!(svg, r#"<text x="{x}" y="{y}" fill="{fill}">{}</text>"#, escape(text))
}

/// For an element's content. XML has no way at all to write most control characters.
fn escape(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::Promise;
    use crate::history::{Event, Fact, Setup};

    #[test]
    fn text_from_a_history_cannot_become_markup() {
        let events =
            [Event { at: 0, fact: Fact::Setup(Setup { seed: 1, nodes: 3, lock: 1, delivery_limit: 5 }) }];
        let violation = Violation { promise: Promise::Final, at: 0, detail: "</title><script>&\0".into() };
        let svg = draw(&Index::new(&events).unwrap(), &[violation]).unwrap();
        assert!(svg.contains("<title>Final: &lt;/title&gt;&lt;script&gt;&amp; </title>"), "{svg}");
    }
}
