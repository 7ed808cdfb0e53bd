//! Writes a drawing as SVG.

use super::canvas::{Anchor, Area, Canvas, FONT_SIZE, Ink, MARGIN, Mark, Point};
use crate::error::Result;

/// `text` as it must be written in XML or HTML to remain text.
pub(crate) fn escaped(text: &str) -> String {
    // XML has no way to write these.
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn colour(ink: Ink) -> String {
    let [red, green, blue] = ink.rgb();
    let class = ink.class().map_or_else(String::new, |class| format!(r#" class="ff-{class}""#));
    format!(r##"color="#{red:02x}{green:02x}{blue:02x}"{class}"##)
}

fn outline(run: &[Point]) -> String {
    let points: Vec<_> = run.iter().map(|[x, y]| format!("{x:.1} {y:.1}")).collect();
    format!("M{}{}", points.join(" "), if run.len() == 1 { "h0" } else { "" })
}

fn element(mark: &Mark) -> Result<String> {
    Ok(match mark {
        Mark::Path { runs, pen } => format!(
            r#"<path {} fill="{}" stroke="currentColor" stroke-width="{}" opacity="{}" d="{}"/>"#,
            colour(pen.ink),
            if pen.filled { "currentColor" } else { "none" },
            pen.width,
            pen.opacity,
            runs.iter().map(|run| outline(run)).collect::<String>(),
        ),
        Mark::Text { text, at: [x, y], anchor, ink } => format!(
            r#"<text {} fill="currentColor" x="{x:.1}" y="{y:.1}" text-anchor="{}">{}</text>"#,
            colour(*ink),
            match anchor {
                Anchor::Start => "start",
                Anchor::Middle => "middle",
                Anchor::End => "end",
            },
            escaped(text),
        ),
        Mark::Picture { picture, area: Area { left, top, width, height } } => format!(
            r#"<image x="{left:.1}" y="{top:.1}" width="{width:.1}" height="{height:.1}" preserveAspectRatio="none" href="{}"/>"#,
            picture.address()?,
        ),
    })
}

impl Canvas {
    /// One `<svg>` element that refers to nothing outside itself.
    pub fn svg(&self) -> Result<String> {
        let width = self.width;
        let height = self.height + MARGIN;
        let marks = self.marks.iter().map(element).collect::<Result<Vec<_>>>()?.join("\n");
        Ok(format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" style="max-width:100%;height:auto" font-family="DejaVu Sans,Helvetica,Arial,sans-serif" font-size="{FONT_SIZE}" stroke-linecap="round" stroke-linejoin="round">
<rect class="ff-paper" width="{width}" height="{height}" fill="#fff"/>
{marks}
</svg>
"##
        ))
    }
}
