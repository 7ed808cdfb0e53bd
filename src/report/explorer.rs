//! The map of latent space, and the frames that are decoded for moving about in it.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::html::data;
use super::kept::{Kept, addresses};
use super::viewer::{names, packed};
use crate::basis::MOST_CHANNELS;
use crate::error::Result;
use crate::plot::axes::Axes;
use crate::plot::canvas::{Area, Canvas, Ink, MARGIN, Pen, Point};
use crate::plot::picture::spread;

/// The points along each side of the plane at which a frame is decoded.
const GRID: usize = 15;
/// The latents that get a slider.
const SLIDERS: usize = 6;
/// The frames of the path that can be played: of a series, and of a video.
const PLAYED: [usize; 2] = [600, 100];
/// The map is narrow, so that its labels can be read on a phone.
const WIDTH: f32 = 380.0;
const THUMBNAILS: usize = 14;
const THUMBNAIL_SIDE: f32 = 44.0;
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

/// The latent path, `height` high. A video gets thumbnails that do not overlap.
pub(super) fn map(kept: &Kept, height: f32) -> Result<(Canvas, Axes)> {
    let mut canvas = Canvas::new(WIDTH);
    let side = THUMBNAIL_SIDE;
    kept.path().legend(&mut canvas);
    let cell = canvas.row(height);
    let axes = kept.path().draw(&mut canvas, cell);
    let Some(lens) = kept.lens(2 * side as usize) else { return Ok((canvas, axes)) };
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
    Ok((canvas, axes))
}

/// How far across and down the plane the middle of a cell of the grid lies.
fn cell(index: usize) -> [f64; 2] {
    [index % GRID, index / GRID].map(|place| (place as f64 + 0.5) / GRID as f64)
}

/// The points of the plane, row by row from the top. Their other latents are those of the nearest frame.
fn plane(kept: &Kept, axes: &Axes) -> Vec<DVector<f64>> {
    let frames = placed(kept, axes);
    let latents = kept.path().latents;
    let point = |index: usize| {
        let [across, down] = cell(index);
        let x = axes.x.low + across * (axes.x.high - axes.x.low);
        let y = axes.y.high - down * (axes.y.high - axes.y.low);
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

/// The decoded frames, as pictures or as channels, and the channels' names.
fn frames(kept: &Kept, points: &DMatrix<f64>) -> Result<(Value, Value)> {
    if let Some(lens) = kept.lens(SIDE) {
        return Ok((json!(addresses(&kept.decoded(lens, points)?)?), Value::Null));
    }
    let rows = kept.model.decode(&points.transpose())?;
    let shown = rows.width().min(MOST_CHANNELS);
    Ok((packed(&rows.values().to_vec(), rows.width(), shown), json!(names(&kept.model, shown))))
}

pub(super) fn explorer(kept: &Kept) -> Result<String> {
    let (canvas, axes) = map(kept, 370.0)?;
    let path = kept.path();
    let played = kept.stretch(PLAYED[usize::from(kept.examples.image_shape().is_some())]);
    let mut points = plane(kept, &axes);
    points.extend(path.latents.columns_range(played.clone()).column_iter().map(Into::into));
    let (frames, names) = frames(kept, &DMatrix::from_columns(&points))?;
    let leading: Vec<_> = points.iter().map(|point| &point.as_slice()[..point.len().min(SLIDERS)]).collect();
    let on_path = played.clone().map(|frame| path.place(frame));
    let on_path = on_path.map(|[x, y]| [f64::from(axes.x.share(x)), 1.0 - f64::from(axes.y.share(y))]);
    let places: Vec<[f64; 2]> = (0..GRID * GRID).map(cell).chain(on_path).collect();
    let data = data(
        "explorer-data",
        &json!({
            "grid": GRID, "points": leading, "places": places, "frames": frames, "names": names,
            "path": kept.timed(played), "rate": kept.rate(),
        }),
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
        r#"<p>The path of the training frames. Play a stretch of it, point at the map or move a slider, to see the frame
that the model decodes there. The other latents follow the nearest training frame.</p>
<div class="explorer">
<div class="map">{map}<div id="pad" tabindex="0" role="application" aria-label="The plane of the first two latents" style="left:{left}%;top:{top}%;width:{width}%;height:{height}%"><div id="marker"></div></div></div>
<div><div class="controls"><button id="play-path">Play</button><input id="path-time" type="range" value="0" aria-label="Frame of the path"></div>
<div id="decoded"></div><p id="position"></p><div id="sliders"></div></div>
</div>
{data}"#
    ))
}
