//! Makes the frames of a video texture: each layer of the picture follows its own path, and its joins and
//! its moments between frames are morphs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rayon::prelude::*;

use super::footage::Footage;
use super::regions::Region;
use super::retime::Moment;
use super::steer::{Fade, Step};
use crate::error::Result;
use crate::flow::{Image, Morph, Shot};
use crate::sequence::{Scalar, Values, with_depth};

/// A window of the picture, which is laid over the layers before it.
#[derive(Default)]
struct Layer {
    window: [Range<usize>; 2],
    /// Runs of pixels that have one opacity: the first in the window, the first in the frame, and how many.
    runs: Vec<([usize; 3], f32)>,
    /// What the last piece used, which the next one often needs again.
    plans: BTreeMap<Fade, Vec<Morph>>,
    pictures: BTreeMap<Step, Shot>,
}

impl Layer {
    /// The layer of a `region`, with an `opacity` at each of its tiles, in a picture of this height and width.
    fn new(Region { weights, side, .. }: &Region, opacity: &Image, size: [usize; 2]) -> Self {
        let tiles = || (0..weights.values.len()).filter(|&tile| weights.values[tile] > 0.0);
        let window = [0, 1].map(|axis| {
            let places = || tiles().map(|tile| [tile / weights.width, tile % weights.width][axis]);
            let first = places().min().unwrap_or(0).saturating_sub(1);
            first * side..size[axis].min((places().max().unwrap_or(0) + 2) * side)
        });
        let [rows, columns] = window.clone();
        let place = |pixel: usize| (pixel as f32 + 0.5) / *side as f32 - 0.5;
        let mut runs = Vec::new();
        for y in rows.clone() {
            let row: Vec<f32> =
                columns.clone().map(|x| (64.0 * opacity.sample(place(y), place(x))).round() / 64.0).collect();
            let mut x = 0;
            for run in row.chunk_by(|a, b| a == b) {
                let starts =
                    [(y - rows.start) * columns.len() + x, y * size[1] + columns.start + x, run.len()];
                runs.extend((run[0] > 0.0).then_some((starts, run[0])));
                x += run.len();
            }
        }
        Self { window, runs, ..Self::default() }
    }

    /// Its picture at each of these moments.
    fn draw(&mut self, footage: &Footage, moments: &[Moment<Step>]) -> Result<Vec<Values>> {
        let shot = |frame: usize| Ok(footage.shot(frame)?.cropped(&self.window));
        let pair = |fade: &Fade, step: usize| -> Result<_> {
            let ([from, to], share) = fade.at(step);
            Ok(([shot(from)?, shot(to)?], share as f32))
        };
        let steps: BTreeSet<Step> = moments.iter().flat_map(Moment::ends).copied().collect();
        refresh(&mut self.plans, steps.iter().filter_map(Step::fade).collect(), |fade| {
            let pairs = (0..fade.len).into_par_iter().map(|step| pair(fade, step));
            Ok(Morph::plan(&pairs.collect::<Result<Vec<_>>>()?))
        })?;
        refresh(&mut self.pictures, steps, |step| match step {
            Step::Frame(frame) => shot(*frame),
            Step::Fading(fade, step) => Ok(self.plans[fade][*step].apply(&pair(fade, *step)?.0)),
        })?;
        let picture = |moment: &Moment<Step>| match moment.ends() {
            [from, to] => {
                let step = [([self.pictures[from].clone(), self.pictures[to].clone()], moment.share as f32)];
                Morph::plan(&step)[0].apply(&step[0].0).picture()
            }
            only => self.pictures[&only[0]].picture(),
        };
        Ok(moments.par_iter().map(picture).collect())
    }

    fn lay<T: Scalar>(&self, picture: &[T], frame: &mut [T], channels: usize) {
        for &(run, opacity) in &self.runs {
            let [from, to, count] = run.map(|pixels| pixels * channels);
            let own = &picture[from..][..count];
            let under = &mut frame[to..][..count];
            if opacity == 1.0 {
                under.copy_from_slice(own);
                continue;
            }
            for (slot, &value) in under.iter_mut().zip(own) {
                let below: f64 = (*slot).into();
                *slot = T::nearest(below + f64::from(opacity) * (value.into() - below));
            }
        }
    }
}

/// Leaves the `cache` with just the `wanted` keys, making those that it lacks.
fn refresh<K: Ord + Send, V: Send>(
    cache: &mut BTreeMap<K, V>,
    mut wanted: BTreeSet<K>,
    make: impl Fn(&K) -> Result<V> + Sync,
) -> Result<()> {
    cache.retain(|key, _| wanted.remove(key));
    let made = wanted.into_par_iter().map(|key| make(&key).map(|value| (key, value)));
    cache.extend(made.collect::<Result<Vec<_>>>()?);
    Ok(())
}

pub(super) struct Texture<'a> {
    footage: &'a Footage<'a>,
    layers: Vec<Layer>,
    /// The frames so far, and how many of them were one frame of the source throughout.
    made: usize,
    replayed: usize,
}

impl<'a> Texture<'a> {
    /// With a layer for each of the `regions`, or one for the whole picture.
    pub fn new(footage: &'a Footage, regions: &[Region]) -> Self {
        let size = [footage.shape[0], footage.shape[1]];
        let layer = |index: usize| {
            let weights: Vec<Image> = regions[..=index].iter().map(|region| region.weights.clone()).collect();
            let opacity =
                weights[index].zip(&Image::sum(&weights), |own, all| if all > 0.0 { own / all } else { 1.0 });
            Layer::new(&regions[index], &opacity, size)
        };
        let layers = match regions.len() {
            ..=1 => vec![Layer { window: size.map(|side| 0..side), ..Layer::default() }],
            count => (0..count).map(layer).collect(),
        };
        Self { footage, layers, made: 0, replayed: 0 }
    }

    /// The values of the frames in which each layer is at the moments of its own path.
    pub fn frames(&mut self, paths: &[Vec<Moment<Step>>]) -> Result<Values> {
        let is_replay = |&t: &usize| {
            matches!(paths[0][t].ends(), [Step::Frame(_)])
                && paths.iter().all(|path| path[t].ends() == paths[0][t].ends())
        };
        self.made += paths[0].len();
        self.replayed += (0..paths[0].len()).filter(is_replay).count();
        let footage = self.footage;
        let drawn = self.layers.par_iter_mut().zip(paths).map(|(layer, path)| layer.draw(footage, path));
        let drawn = drawn.collect::<Result<Vec<_>>>()?;
        let width: usize = footage.shape.iter().product();
        with_depth!(drawn[0][0].depth(), T => {
            let mut values = vec![T::nearest(0.0); width * paths[0].len()];
            values.par_chunks_mut(width).enumerate().for_each(|(t, frame)| match &drawn[..] {
                [only] => frame.copy_from_slice(bytemuck::cast_slice(only[t].bytes())),
                _ => for (layer, pictures) in self.layers.iter().zip(&drawn) {
                    layer.lay(bytemuck::cast_slice(pictures[t].bytes()), frame, footage.shape[2]);
                },
            });
            Ok(values.into())
        })
    }

    /// How much of it is new, in words.
    pub fn novelty(&self) -> String {
        let paths = match self.layers.len() {
            1 => "the picture takes one path".into(),
            count => format!("{count} regions take their own paths"),
        };
        let share = 100 * (self.made - self.replayed) / self.made;
        format!("{paths}, and {share}% of the frames are ones that the source never held")
    }
}
