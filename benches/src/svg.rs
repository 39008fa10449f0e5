//! What the charts share: a page that follows the reader's colour scheme, and a colour per system.

use std::fmt::{self, Display, Write};

use crate::system::System;

/// The page has a background of its own, since the scheme need not be that of the page around it.
/// The systems' colours are Okabe and Ito's, which the colour-blind can tell apart.
const STYLE: &str = "text{font-size:12px;font-family:sans-serif;fill:#222}line{stroke:#ddd}\
    .page{fill:#fff}.ink{stroke:#222}.bold{font-weight:bold}.small{font-size:10px}\
    .middle{text-anchor:middle}.end{text-anchor:end}.pale{opacity:.45}\
    .bailee{fill:#0072b2}.baseline{fill:#888}.kafka,.kafka-fsync{fill:#d55e00}.rabbitmq{fill:#cc79a7}\
    .nats,.nats-fsync{fill:#009e73}\
    @media(prefers-color-scheme:dark){text{fill:#e6edf3}line{stroke:#3d444d}.page{fill:#0d1117}\
    .ink{stroke:#e6edf3}.bailee{fill:#56b4e9}}";

pub struct Svg(String);

impl Svg {
    pub fn new(width: f64, height: f64, title: &str, legend: &str) -> Result<Self, fmt::Error> {
        let mut svg = Self(String::new());
        writeln!(svg.0, r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">"#)?;
        writeln!(svg.0, r#"<style>{STYLE}</style><rect class="page" width="100%" height="100%"/>"#)?;
        svg.text(10.0, 20.0, "bold", title)?;
        svg.text(10.0, 38.0, "", legend)?;
        Ok(svg)
    }

    pub fn text(&mut self, x: f64, y: f64, class: &str, content: impl Display) -> fmt::Result {
        let content = content.to_string().replace('&', "&amp;").replace('<', "&lt;");
        writeln!(self.0, r#"<text class="{class}" x="{x:.1}" y="{y}">{content}</text>"#)
    }

    pub fn line(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64), class: &str) -> fmt::Result {
        writeln!(self.0, r#"<line class="{class}" x1="{x1:.1}" x2="{x2:.1}" y1="{y1}" y2="{y2}"/>"#)
    }

    /// Never too short to be seen.
    pub fn bar(&mut self, (x, y): (f64, f64), size: (f64, f64), system: System, class: &str) -> fmt::Result {
        let (width, height) = (size.0.max(1.0), size.1);
        writeln!(
            self.0,
            r#"<rect class="{system} {class}" x="{x}" y="{y}" width="{width:.1}" height="{height}"/>"#
        )
    }

    pub fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}
