//! The map of latent space, and the frames that are decoded for moving about in it.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::kept::{Kept, addresses, data};
use crate::error::Result;
use crate::plot::axes::{Axes, extent};
use crate::plot::canvas::{Area, Canvas, Ink, MARGIN, Pen, Point};
use crate::plot::estimates::{MOST_CHANNELS, channel_name};
use crate::plot::picture::spread;

/// The points along each side of the plane at which a frame is decoded.
const GRID: usize = 15;
/// The latents that get a slider, and the stops along each.
const SLIDERS: usize = 6;
const STOPS: usize = 11;
const THUMBNAILS: usize = 14;
/// The pixels along the longer side of a decoded frame.
const SIDE: usize = 192;
/// The most frames that are searched for the one nearest to a point.
const SEARCHED: usize = 20_000;

fn distance(a: Point, b: Point) -> f32 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

/// Some training frames, each with its point on the canvas.
fn placed(kept: &Kept, axes: &Axes) -> Vec<(usize, Point)> {
    let path = kept.path();
    let point = |frame: usize| (frame, axes.at(path.place(frame)[0], path.place(frame)[1]));
    spread(path.latents.ncols(), SEARCHED).map(point).collect()
}

/// Adds the latent path, `height` high. A video gets thumbnails, `side` across, that do not overlap.
pub(super) fn map(kept: &Kept, canvas: &mut Canvas, height: f32, side: f32) -> Result<Axes> {
    kept.path().legend(canvas);
    let cell = canvas.row(height);
    let axes = kept.path().draw(canvas, cell);
    let Some(lens) = kept.lens(2 * side as usize) else { return Ok(axes) };
    let plot = axes.area;
    let reach = side / 2.0;
    let inside = |[x, y]: Point| {
        [x.clamp(plot.left + reach, plot.right() - reach), y.clamp(plot.top + reach, plot.bottom() - reach)]
    };
    // Each is the frame that lies farthest from those before it.
    let candidates = placed(kept, &axes);
    let mut chosen = Vec::<(usize, Point)>::new();
    while chosen.len() < THUMBNAILS {
        let room = |point: Point| {
            chosen.iter().map(|other| distance(inside(point), other.1)).fold(f32::INFINITY, f32::min)
        };
        match candidates.iter().max_by(|a, b| room(a.1).total_cmp(&room(b.1))) {
            Some(&(frame, point)) if room(point) > 1.7 * side => chosen.push((frame, inside(point))),
            _ => break,
        }
    }
    let pictures = kept.pictures(lens, chosen.iter().map(|&(frame, _)| frame))?;
    for (picture, (_, [x, y])) in pictures.into_iter().zip(chosen) {
        let [width, height] = picture.fitted(side);
        let area = Area { left: x - width / 2.0, top: y - height / 2.0, width, height };
        canvas.picture(picture, area);
        canvas.rectangle(area, Pen::line(Ink::Muted, 1.0));
    }
    Ok(axes)
}

/// The points of the plane, row by row from the top. Their other latents are those of the nearest frame.
fn plane(kept: &Kept, axes: &Axes) -> Vec<DVector<f64>> {
    let frames = placed(kept, axes);
    let latents = kept.path().latents;
    let point = |index: usize| {
        let share = |cell: usize| (cell as f64 + 0.5) / GRID as f64;
        let x = axes.x.low + share(index % GRID) * (axes.x.high - axes.x.low);
        let y = axes.y.high - share(index / GRID) * (axes.y.high - axes.y.low);
        let at = axes.at(x, y);
        let nearest = frames.iter().min_by(|a, b| distance(a.1, at).total_cmp(&distance(b.1, at)));
        let mut latent = latents.column(nearest.map_or(0, |&(frame, _)| frame)).into_owned();
        match latent.as_mut_slice() {
            [first, second, ..] => (*first, *second) = (x, y),
            only => only.fill(y),
        }
        latent
    };
    (0..GRID * GRID).into_par_iter().map(point).collect()
}

/// For each slider, the points from its latent's least value to its greatest, through the mean.
fn sweeps(latents: &DMatrix<f64>) -> Vec<DVector<f64>> {
    let centre = &latents.column_mean();
    let sweep = |index: usize| {
        let [low, high] = extent(latents.row(index).iter().copied());
        (0..STOPS).map(move |stop| {
            let mut point = centre.clone();
            let share = 2.0 * stop as f64 / (STOPS - 1) as f64 - 1.0;
            point[index] += share.abs() * (if share < 0.0 { low } else { high } - centre[index]);
            point
        })
    };
    (0..latents.nrows().min(SLIDERS)).flat_map(sweep).collect()
}

/// The decoded frames, as pictures or as rows of values, and for rows each channel's name and range.
fn frames(kept: &Kept, points: &DMatrix<f64>) -> Result<(Value, Value)> {
    if let Some(lens) = kept.lens(SIDE) {
        return Ok((json!(addresses(&kept.decoded(lens, points)?)?), Value::Null));
    }
    let rows = kept.model.decode(&points.transpose())?.to_rows();
    let examples = kept.examples.to_rows();
    let shown = rows.ncols().min(MOST_CHANNELS);
    let channel = |index: usize| {
        let [low, high] = extent(examples.column(index).iter().chain(&rows.column(index)).copied());
        json!({"name": channel_name(kept.model.channels(), index), "low": low, "high": high})
    };
    let values = rows.row_iter().map(|row| json!(row.iter().take(shown).collect::<Vec<_>>()));
    Ok((values.collect(), (0..shown).map(channel).collect()))
}

pub(super) fn explorer(kept: &Kept) -> Result<String> {
    let mut canvas = Canvas::new(600.0);
    let axes = map(kept, &mut canvas, 520.0, 60.0)?;
    let points = [plane(kept, &axes), sweeps(kept.path().latents)].concat();
    let (frames, channels) = frames(kept, &DMatrix::from_columns(&points))?;
    let leading: Vec<_> = points.iter().map(|point| &point.as_slice()[..point.len().min(SLIDERS)]).collect();
    let data = data(
        "explorer-data",
        &json!({"grid": GRID, "stops": STOPS, "points": leading, "frames": frames, "channels": channels}),
    );
    let across = 100.0 / canvas.width;
    let down = 100.0 / (canvas.height + MARGIN);
    let Area { left, top, width, height } = axes.area;
    let left = left * across;
    let top = top * down;
    let width = width * across;
    let height = height * down;
    let map = canvas.svg()?;
    Ok(format!(
        r#"<p>The path of the training frames. Point at the map, or use the arrow keys on it, to see the frame
that the model decodes there; the other latents follow the nearest training frame. A slider moves one
latent away from the mean.</p>
<div class="explorer">
<div class="map">{map}<div id="pad" tabindex="0" role="application" aria-label="The plane of the first two latents" style="left:{left}%;top:{top}%;width:{width}%;height:{height}%"><div id="marker"></div></div></div>
<div><div id="decoded"></div><p id="position"></p><div id="sliders"></div></div>
</div>
{data}"#
    ))
}
