//! A drawing, as a list of marks that can be written as SVG or painted as PNG.

use ttf_parser::Face;

use super::bitmap::Picture;

/// Pixels from the left and from the top.
pub(crate) type Point = [f32; 2];

pub(super) const FONT_SIZE: f32 = 12.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Area {
    pub left: f32,
    pub top: f32,
    pub width: f32,
    pub height: f32,
}

impl Area {
    pub fn right(&self) -> f32 {
        self.left + self.width
    }

    pub fn bottom(&self) -> f32 {
        self.top + self.height
    }
}

/// A colour, named by its use so that a page can give it another in the dark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ink {
    Text,
    Muted,
    Grid,
    Input,
    Estimate,
    Alarm,
    /// One of several lines in a chart.
    Line(usize),
    /// A moment, from 0 at the start to 1 at the end.
    Time(f32),
}

impl Ink {
    pub fn rgb(self) -> [u8; 3] {
        const LINES: [[u8; 3]; 6] =
            [[0, 114, 178], [213, 94, 0], [0, 158, 115], [204, 121, 167], [230, 159, 0], [86, 180, 233]];
        const TIMES: [[f32; 3]; 3] = [[94.0, 86.0, 200.0], [24.0, 160.0, 150.0], [232.0, 164.0, 20.0]];
        match self {
            Self::Text => [31, 35, 40],
            Self::Muted => [95, 103, 114],
            Self::Grid => [228, 231, 235],
            Self::Input => [140, 146, 155],
            Self::Estimate => LINES[0],
            Self::Alarm => [214, 48, 49],
            Self::Line(index) => LINES[index % LINES.len()],
            Self::Time(share) => {
                let leg = usize::from(share > 0.5);
                let along = 2.0 * share - leg as f32;
                [0, 1, 2].map(|c| (TIMES[leg][c] + along * (TIMES[leg + 1][c] - TIMES[leg][c])) as u8)
            }
        }
    }

    /// The CSS class, for the colours that depend on the background.
    pub fn class(self) -> Option<&'static str> {
        match self {
            Self::Text => Some("text"),
            Self::Muted => Some("muted"),
            Self::Grid => Some("grid"),
            Self::Estimate | Self::Line(0) => Some("estimate"),
            _ => None,
        }
    }
}

/// How a path is drawn. Ends are round, so a run of one point is a dot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pen {
    pub ink: Ink,
    pub width: f32,
    pub opacity: f32,
    pub filled: bool,
}

impl Pen {
    pub const fn line(ink: Ink, width: f32) -> Self {
        Self { ink, width, opacity: 1.0, filled: false }
    }

    pub const fn wash(ink: Ink, opacity: f32) -> Self {
        Self { ink, width: 0.0, opacity, filled: true }
    }
}

/// The part of a text that lies at its position.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Clone, Debug)]
pub(super) enum Mark {
    Path { runs: Vec<Vec<Point>>, pen: Pen },
    Text { text: String, at: Point, anchor: Anchor, ink: Ink },
    Picture { picture: Picture, area: Area },
}

#[derive(Clone, Debug)]
pub(crate) struct Canvas {
    pub width: f32,
    /// It grows as parts are added below.
    pub height: f32,
    pub(super) marks: Vec<Mark>,
}

/// The space around a drawing.
pub(crate) const MARGIN: f32 = 12.0;

pub(super) fn font() -> Face<'static> {
    Face::parse(dejavu::sans::regular(), 0).expect("the built-in font is sound")
}

/// How far a letter moves the next one along. One that the font lacks may be as wide as it is high.
pub(super) fn advance(font: &Face, letter: char) -> f32 {
    let units = font.glyph_index(letter).and_then(|glyph| font.glyph_hor_advance(glyph));
    units.map_or(1.0, |units| f32::from(units) / f32::from(font.units_per_em())) * FONT_SIZE
}

pub(super) fn text_width(text: &str) -> f32 {
    let font = font();
    text.chars().map(|letter| advance(&font, letter)).sum()
}

/// As much of `text` as fits in `room`. It loses its middle, since names often differ at their ends.
pub(super) fn shortened(text: &str, room: f32) -> String {
    let letters = text.chars().collect::<Vec<_>>();
    let width = text_width(text);
    if width <= room {
        return text.into();
    }
    let half = (letters.len() as f32 * (room - FONT_SIZE).max(0.0) / width / 2.0) as usize;
    letters[..half].iter().chain(&['…']).chain(&letters[letters.len() - half..]).collect()
}

impl Canvas {
    pub fn new(width: f32) -> Self {
        Self { width, height: MARGIN, marks: Vec::new() }
    }

    /// Adds a row of this `height` at the bottom, and returns it.
    pub fn row(&mut self, height: f32) -> Area {
        let top = self.height;
        self.height += height;
        Area { left: MARGIN, top, width: self.width - 2.0 * MARGIN, height }
    }

    pub fn path(&mut self, mut runs: Vec<Vec<Point>>, pen: Pen) {
        runs.retain(|run| !run.is_empty());
        if !runs.is_empty() {
            self.marks.push(Mark::Path { runs, pen });
        }
    }

    pub fn rectangle(&mut self, area: Area, pen: Pen) {
        let Area { left, top, .. } = area;
        let right = area.right();
        let bottom = area.bottom();
        self.path(vec![vec![[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]], pen);
    }

    /// Writes one line, whose baseline passes through `at`.
    pub fn text(&mut self, text: &str, at: Point, anchor: Anchor, ink: Ink) {
        let text = text.replace(char::is_control, " ");
        self.marks.push(Mark::Text { text, at, anchor, ink });
    }

    pub fn picture(&mut self, picture: Picture, area: Area) {
        self.marks.push(Mark::Picture { picture, area });
    }

    /// Adds a row with a swatch and a name for each of `keys`, and a `remark` at its far end.
    pub fn legend(&mut self, keys: &[(&str, Pen)], remark: &str) {
        let row = self.row(22.0);
        let room = (row.width - text_width(remark)) / keys.len() as f32 - 40.0;
        let mut left = row.left;
        for &(name, pen) in keys {
            let name = shortened(name, room);
            let width = if pen.filled { 9.0 } else { 2.5 };
            let swatch = vec![[left + 4.0, row.top + 8.0], [left + 16.0, row.top + 8.0]];
            self.path(vec![swatch], Pen { width, filled: false, ..pen });
            self.text(&name, [left + 25.0, row.top + 12.0], Anchor::Start, Ink::Text);
            left += text_width(&name) + 40.0;
        }
        self.text(remark, [row.right(), row.top + 12.0], Anchor::End, Ink::Muted);
    }
}
