//! Scales, ticks and the frame of one chart.

use super::canvas::{Anchor, Area, Canvas, Ink, Pen, Point, shortened, text_width};
use super::ruler::Ruler;

/// The least and greatest of the finite `values`, moved apart if they are too close to tell apart.
pub(crate) fn extent(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let widen = |[low, high]: [f64; 2], value: f64| [low.min(value), high.max(value)];
    // The bound keeps the difference finite.
    let finite = values.into_iter().filter(|value| value.abs() < 1e305);
    match finite.fold([f64::INFINITY, f64::NEG_INFINITY], widen) {
        [low, high] if low > high => [0.0, 1.0],
        [low, high] if high - low <= 1e-13 * high.abs() + 1e-300 => {
            let margin = if high.abs() < 1e-280 { 1.0 } else { 0.01 * high.abs() };
            [low - margin, high + margin]
        }
        range => range,
    }
}

/// The values along one axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub low: f64,
    pub high: f64,
    /// Linear near zero and logarithmic far from it.
    compressed: bool,
    /// The least distance between ticks.
    finest: f64,
}

impl Scale {
    /// A scale that holds `values`, with some room to spare.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Self {
        let [low, high] = extent(values);
        let margin = 0.05 * (high - low);
        Self { low: low - margin, high: high + margin, compressed: false, finest: 0.0 }
    }

    /// A scale of whole numbers, such as frames.
    pub fn counting(values: impl IntoIterator<Item = f64>) -> Self {
        let [low, high] = extent(values);
        Self { low, high, compressed: false, finest: 1.0 }
    }

    pub fn compressed(self) -> Self {
        Self { compressed: true, ..self }
    }

    /// How far along `value` lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f32 {
        let warp = |value: f64| if self.compressed { value.asinh() } else { value };
        ((warp(value) - warp(self.low)) / (warp(self.high) - warp(self.low))).clamp(0.0, 1.0) as f32
    }

    /// Round values, at least two and at most about `most` of them, with their labels.
    fn ticks(&self, most: f32) -> Vec<(f64, String)> {
        if self.compressed {
            let decades = self.high.log10().max(0.0) as i32;
            let powers = (0..=decades).step_by(1 + (decades as f32 / most) as usize).map(|p| 10f64.powi(p));
            let label = |value: f64| if value < 1e6 { value.to_string() } else { format!("{value:e}") };
            return powers.chain([0.0]).filter(|&value| value >= self.low).map(|v| (v, label(v))).collect();
        }
        let least = ((self.high - self.low) / f64::from(most.max(5.0))).max(self.finest);
        let unit = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|m| m * unit).into_iter().find(|&s| s >= least).unwrap_or(10.0 * unit);
        let power = |value: f64| (value.log10() + 1e-9).floor();
        let size = power(self.low.abs().max(self.high.abs()));
        let label = |value: f64| match (-4.0..7.0).contains(&size) || value == 0.0 {
            true if value == 0.0 => "0".into(),
            true => format!("{value:.*}", (-power(step)).max(0.0) as usize),
            false => format!("{value:.*e}", (size - power(step)).max(0.0) as usize),
        };
        let multiples = (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        multiples.map(|multiple| multiple as f64 * step).map(|value| (value, label(value))).collect()
    }
}

/// Where the values of a chart lie on its canvas.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axes {
    pub area: Area,
    pub x: Scale,
    pub y: Scale,
}

impl Axes {
    /// Draws the title, grid and tick labels of a chart that fills `cell`.
    pub fn draw(canvas: &mut Canvas, cell: Area, title: &str, x: Scale, y: Scale) -> Self {
        Self::draw_with(canvas, cell, title, [x, y], None)
    }

    /// The same, with steps labelled by a `ruler` if there is one.
    pub fn draw_with(
        canvas: &mut Canvas,
        cell: Area,
        title: &str,
        [x, y]: [Scale; 2],
        ruler: Option<&Ruler>,
    ) -> Self {
        let ticks = |most: f32| match ruler {
            Some(ruler) => ruler.ticks([x.low, x.high], most, |[low, high]| {
                Scale { low, high, finest: 0.0, ..x }.ticks(most)
            }),
            None => x.ticks(most),
        };
        let levels = y.ticks((cell.height - 42.0) / 30.0);
        let indent = levels.iter().map(|(_, label)| text_width(label) + 8.0).fold(48.0, f32::max);
        let area = Area {
            left: cell.left + indent,
            top: cell.top + 20.0,
            width: cell.width - indent - 12.0,
            height: cell.height - 42.0,
        };
        let axes = Self { area, x, y };
        let mut grid = Vec::new();
        canvas.text(&shortened(title, area.width), [area.left, cell.top + 14.0], Anchor::Start, Ink::Text);
        for (value, label) in levels {
            let [_, level] = axes.at(x.low, value);
            grid.push(vec![[area.left, level], [area.right(), level]]);
            canvas.text(&label, [area.left - 6.0, level + 4.0], Anchor::End, Ink::Muted);
        }
        let room = ticks(5.0).iter().map(|(_, label)| text_width(label) + 20.0).fold(55.0, f32::max);
        let places = ticks(area.width / room);
        let stride = (places.len() as f32 * (room - 15.0) / area.width).ceil().max(1.0) as usize;
        for (value, label) in places.into_iter().step_by(stride) {
            let [place, _] = axes.at(value, y.low);
            grid.push(vec![[place, area.top], [place, area.bottom()]]);
            let centre = place.min(canvas.width - text_width(&label) / 2.0 - 2.0);
            canvas.text(&label, [centre, area.bottom() + 15.0], Anchor::Middle, Ink::Muted);
        }
        canvas.path(grid, Pen::line(Ink::Grid, 1.0));
        canvas.rectangle(area, Pen::line(Ink::Grid, 1.0));
        axes
    }

    pub fn at(&self, x: f64, y: f64) -> Point {
        let area = self.area;
        [area.left + area.width * self.x.share(x), area.bottom() - area.height * self.y.share(y)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_few_distinct_and_true_at_any_magnitude() {
        let ranges = [
            [0.0, 1.0],
            [-3.0, 7.0],
            [1e9, 1e9 + 1.0],
            [1e-200, 3e-200],
            [-1e300, 1e300],
            [5.0; 2],
            [0.0; 2],
        ];
        for range in ranges {
            let scale = Scale::around(range);
            let ticks = scale.ticks(6.0);
            assert!((2..=7).contains(&ticks.len()), "{range:?}: {ticks:?}");
            for (value, label) in ticks {
                let read: f64 = label.parse().unwrap();
                assert!((read - value).abs() < 1e-3 * (scale.high - scale.low), "{label} for {value}");
            }
        }
    }
}
