//! The sensor's noise in one plane, by brightness and by frequency, from the calmest differences between frames.
//!
//! Sites are chosen by their low frequencies and measured by their high ones. Under white noise the
//! two are independent, so the choice does not bias the measure.

use rayon::prelude::*;

use super::basis::Cosines;
use super::clipping::{Limits, variance_kept};
use super::grid::Grid;
use super::lanes::{LANES, Lanes, SIDE, Series, ZERO, total};
use super::tubes::Tube;
use crate::flow::Image;
use crate::linalg::quantile;

/// The sites that are measured in a clip.
pub(super) const SITES: usize = 2000;
/// A site pools so many differences.
const RUN: usize = 3;
/// A codec copies noise from frame to frame. After so many frames, little of it is left.
const LAG: usize = 8;
/// The share of the sites that counts as calm. Of few sites, up to half do.
const CALM: f64 = 0.3;
/// Brightness is cut into at most so many ranges, of at least so many sites.
const RANGES: usize = 8;
const LEAST_SITES: usize = 40;
/// Bands of frequency: the mean, then each two cosines further. The first three are low.
const BANDS: usize = 7;
const LOW: usize = 3;
/// Two measured variances within this ratio are taken to be the same.
const ALIKE: f32 = 1.25;
/// A picture's power rises threefold with each halving of the frequency. That of noise levels off.
const PLATEAU: f32 = 1.8;

/// The variance of cosine k in a tile of some brightness is `at(brightness) · spectrum[k]`.
#[derive(Clone, Debug)]
pub(super) struct Noise {
    /// Brightness and variance, joined by straight lines.
    curve: Vec<[f32; 2]>,
    /// Its mean is 1. There is none if the noise is white.
    pub spectrum: Option<Lanes>,
    /// Whether it is carried from frame to frame.
    pub persists: bool,
    /// The mean variance over the clip.
    pub variance: f32,
}

impl Noise {
    pub fn white(variance: f32) -> Self {
        Self { curve: vec![[0.0, variance]], spectrum: None, persists: false, variance }
    }

    pub fn at(&self, brightness: f32) -> f32 {
        let after = self.curve.partition_point(|knot| knot[0] < brightness);
        let [from, low] = self.curve[after.saturating_sub(1)];
        let [to, high] = self.curve[after.min(self.curve.len() - 1)];
        if to > from { low + (high - low) * (brightness - from) / (to - from) } else { low }
    }

    pub fn varies(&self) -> bool {
        self.curve.len() > 1
    }

    /// With the variance at each brightness multiplied by a `factor` that bends at these `knots`.
    pub fn bent(mut self, knots: impl Iterator<Item = f32>, factor: impl Fn(f32) -> f32) -> Self {
        let mut knots: Vec<f32> = self.curve.iter().map(|knot| knot[0]).chain(knots).collect();
        knots.sort_by(f32::total_cmp);
        self.curve = knots.into_iter().map(|knot| [knot, self.at(knot) * factor(knot)]).collect();
        self
    }

    /// With every variance multiplied by `factor`, but none below `least`.
    pub fn scaled(mut self, factor: f32, least: f32) -> Self {
        self.curve.iter_mut().for_each(|knot| knot[1] = (knot[1] * factor).max(least));
        Self { variance: (self.variance * factor).max(least), ..self }
    }
}

/// One plane, and what is needed to measure its noise.
pub(super) struct Survey<'a> {
    pub grid: &'a Grid,
    pub plane: &'a [Image],
    pub tubes: &'a [Tube],
    /// The plane that gives the brightness, at a whole fraction of this one's size or at the same.
    pub brightness: &'a Brightness,
    pub limits: &'a Limits<'a>,
    /// Whether the noise is taken to be white, as the filter takes it.
    pub as_white: bool,
}

/// A coarse copy of the plane that tells how bright each tile is.
pub(super) struct Brightness(Vec<Image>);

impl Brightness {
    pub fn of(plane: &[Image]) -> Self {
        Self(plane.par_iter().map(|image| image.halved().halved()).collect())
    }

    /// In each frame of a tube on this grid. It is NaN where the tile is missing.
    pub fn along<'a>(&'a self, grid: &Grid, tube: &'a Tube) -> impl Iterator<Item = f32> + 'a {
        let width = grid.columns.length as u32;
        let zoom = if self.0[0].width > width.div_ceil(4) as usize { 0.5 } else { 0.25 };
        tube.corners.iter().zip(&self.0[tube.first..]).map(move |(&corner, image)| {
            let [y, x] = [corner / width, corner % width].map(|at| zoom * (at as f32 + 4.0) - 0.5);
            image.sample(y, x)
        })
    }
}

/// A few frames of one tube.
struct Site {
    brightness: f32,
    /// The variance in each band that would explain the differences of successive frames, and of frames `LAG` apart.
    near: Option<Bands>,
    far: Option<Bands>,
    /// The share of the successive frames that differ at all.
    fresh: f32,
    /// The low bands' variance in the frames between those `LAG` apart, and then each cosine's in those.
    powers: Option<(f32, Lanes)>,
}

#[derive(Clone, Copy)]
struct Bands {
    each: [f32; BANDS],
    low: f32,
    high: f32,
    /// The degrees of freedom in `high`.
    freedom: f32,
    brightness: f32,
}

impl Survey<'_> {
    /// The noise at about so many `sites`, if any shows it. Missing pixels, repeated frames and borders
    /// that never change are passed over.
    pub fn measure(&self, sites: usize) -> Option<Noise> {
        if self.grid.area() < LANES / 4 {
            return self.measure_in_time();
        }
        let cosines = Cosines::new(&[self.grid.rows.side, self.grid.columns.side]);
        let band_of: Vec<usize> = cosines
            .frequencies
            .iter()
            .map(|f| ((8.0 * f).round() as usize).div_ceil(2).min(BANDS - 1))
            .collect();
        let (resting, starts): (Vec<_>, Vec<_>) =
            self.starts(sites).into_par_iter().partition(|(_, part)| self.rests(part, 1));
        // Noise never rests. A place that never changes at all is a border or a caption, and says nothing.
        let resting =
            resting.iter().filter(|(tube, _)| !self.rests(tube, tube.corners.len().div_ceil(LAG))).count();
        if resting > starts.len() {
            return Some(Noise::white(0.0));
        }
        let survey = |starts: &[(&Tube, Tube)], alone: bool| -> Vec<Site> {
            let site = |pixels: &mut Series, (_, part): &(_, Tube)| {
                self.site(part, alone, &cosines, &band_of, pixels)
            };
            starts.par_iter().with_min_len(32).map_init(Series::default, site).flatten_iter().collect()
        };
        let mut sites = survey(&starts, false);
        // With no change between frames, the picture itself is measured.
        if sites.is_empty()
            && self
                .plane
                .iter()
                .all(|image| image.is_lost() || is_same(image, &self.plane[self.plane.len() - 1]))
        {
            sites = survey(&self.starts(SITES / 8), true);
        }
        sites.sort_by(|a, b| a.brightness.total_cmp(&b.brightness));
        let near = calm(sites.iter().filter_map(|site| site.near))?;
        let far = calm(sites.iter().filter_map(|site| site.far)).unwrap_or(near);
        let renewed = renewed(&sites);
        let is_level =
            |a: usize, b: usize, ratio: f32| (1.0 / ratio..ratio).contains(&(far.each[a] / far.each[b]));
        // What persists may be the picture, unless it is nearly white, and changes faster than a random walk.
        let persists = ALIKE * ALIKE * renewed < 1.0
            && is_level(1, 2, PLATEAU)
            && is_level(1, BANDS - 2, PLATEAU.powi(3))
            && far.low < LAG as f32 * near.low;
        // What is new in every frame is hardly the picture, even if its spectrum slopes.
        let is_new = sites.iter().any(|site| site.far.is_some()) && far.low < ALIKE * ALIKE * near.low;
        let slopes = near.each[LOW + 1] > ALIKE * near.each[BANDS - 1];
        let smeared =
            self.grid.area() == LANES && (persists || (is_new && slopes && is_level(1, 2, PLATEAU.powi(2))));
        if self.as_white || !smeared {
            return Some(by_brightness(&sites, |site| site.near, &near));
        }
        // Choosing calm sites makes either measure low: the bands' if the noise is smooth, and the cosines' if it persists.
        let each = spectrum(&sites).unwrap_or(ZERO);
        let shape: Lanes = std::array::from_fn(|k| each[k].max(far.each[band_of[k].max(1)]) / far.high);
        let mean = total(&shape) / LANES as f32;
        let noise = by_brightness(&sites, |site| site.far.or(site.near), &far).scaled(mean, 0.0);
        Some(Noise { spectrum: Some(shape.map(|share| (share / mean).max(1e-3))), persists, ..noise })
    }

    /// Parts of tubes, each with the whole. Every frame of every tube has the same chance, and the golden
    /// ratio keeps the choice from falling into step with them.
    fn starts(&self, count: usize) -> Vec<(&Tube, Tube)> {
        let mut ends: Vec<usize> = self.tubes.iter().map(|tube| tube.corners.len()).collect();
        (1..ends.len()).for_each(|index| ends[index] += ends[index - 1]);
        let all = ends[ends.len() - 1];
        let count = count.min(all.div_ceil(2));
        let start = |index: usize| {
            let tube = &self.tubes[ends.partition_point(|&end| end <= index * all / count)];
            let length = tube.corners.len();
            let room = length.saturating_sub(if length > 2 * LAG { LAG + RUN } else { RUN }).max(1);
            (tube, tube.part(((index as f64 * 0.618_034).fract() * room as f64) as usize, 2 * LAG))
        };
        (0..count).map(start).collect()
    }

    /// Whether some side of a tube is the same in every `step`th frame. Sparse counts, and a mere pair of frames, may be so by chance.
    fn rests(&self, tube: &Tube, step: usize) -> bool {
        let [height, width] = [self.grid.rows.side, self.grid.columns.side];
        let pitch = self.grid.columns.length;
        let frames = || tube.corners.iter().zip(&self.plane[tube.first..]).step_by(step);
        let is_fixed = |offset: usize| {
            let mut seen = frames()
                .map(|(&corner, image)| image.values[corner as usize + offset])
                .filter(|value| !value.is_nan());
            seen.next()
                .zip(seen.next())
                .is_some_and(|(first, second)| first == second && seen.all(|value| value == first))
        };
        let row = |y: usize| width > 3 && (0..width).all(|x| is_fixed(y * pitch + x));
        let column = |x: usize| height > 3 && (0..height).all(|y| is_fixed(y * pitch + x));
        self.plane.len() > 2
            && self.limits.count == 0.0
            && (row(0) || row(height - 1) || column(0) || column(width - 1))
    }

    /// Tiny frames have no fine detail, and their second differences in time stand in for it.
    fn measure_in_time(&self) -> Option<Noise> {
        let squares = self.plane.windows(3).flat_map(|three| {
            (0..three[0].values.len())
                .map(|i| three[0].values[i] - 2.0 * three[1].values[i] + three[2].values[i])
        });
        let median =
            quantile(squares.filter(|value| value.abs() > 0.0).map(|value| f64::from(value).powi(2)), 0.5);
        (median > 0.0).then(|| Noise::white(median as f32 / (6.0 * chi_squared_median(1.0))))
    }

    /// Measures the start of a tube, or its first frame `alone`.
    fn site(
        &self,
        tube: &Tube,
        alone: bool,
        cosines: &Cosines,
        band_of: &[usize],
        pixels: &mut Series,
    ) -> Option<Site> {
        let live = cosines.live();
        tube.gather(self.grid, self.plane, pixels);
        let seen = |lanes: &Lanes| lanes[..live].iter().filter(|value| !value.is_nan()).count();
        let present: Vec<usize> = (0..pixels.len()).filter(|&t| seen(&pixels[t]) >= live / 4).collect();
        let clipped = self.limits.share(self.grid, tube.first + present.first()?, tube.corners[present[0]]);
        if clipped > 0.6 {
            return None;
        }
        let mut widths = [0.0; BANDS];
        band_of.iter().for_each(|&band| widths[band] += 1.0);
        let width = |band: usize| widths[band];
        let kept = variance_kept(clipped) as f32;
        let levels = self.brightness.along(self.grid, tube).filter(|level| !level.is_nan()).take(RUN + 1);
        let (sum, count) = levels.fold((0.0, 0.0f32), |(sum, count), level| (sum + level, count + 1.0));
        let brightness = (count > 0.0).then_some(sum / count)?;
        let bands = |present: &[usize], lag: usize| {
            let mut powers = ZERO;
            let mut count = 0.0;
            let pairs = present.iter().zip(&present[lag.min(present.len())..]).take(RUN);
            for (&early, &late) in pairs.clone() {
                let before = if alone { &ZERO } else { &pixels[early] };
                let mut change: Lanes = std::array::from_fn(|k| pixels[late][k] - before[k]);
                let shown = seen(&change);
                let mean = change.iter().filter(|value| !value.is_nan()).sum::<f32>() / shown as f32;
                change[..live]
                    .iter_mut()
                    .for_each(|value| *value = if value.is_nan() { 0.0 } else { *value - mean });
                if shown >= live / 8 && change.iter().any(|&value| value != 0.0) {
                    let gain = if alone { 1.0 } else { 2.0 } * (shown - 1) as f32 / (live - 1) as f32;
                    let coefficients = cosines.project(&change);
                    (0..LANES).for_each(|k| powers[k] += coefficients[k] * coefficients[k] / gain);
                    count += 1.0;
                }
            }
            let powers = powers.map(|sum| sum / (count * kept));
            let mut sums = [0.0; BANDS];
            band_of.iter().zip(powers).for_each(|(&band, power)| sums[band] += power);
            let mean = |bands: std::ops::Range<usize>| {
                sums[bands.clone()].iter().sum::<f32>() / bands.map(width).sum::<f32>().max(1.0)
            };
            let bands = (count > 0.0).then(|| Bands {
                each: std::array::from_fn(|band| mean(band..band + 1)),
                low: mean(1..LOW + 1),
                high: mean(LOW + 1..BANDS),
                freedom: (LOW + 1..BANDS).map(width).sum::<f32>().max(1.0) * count,
                brightness,
            });
            (bands, count / pairs.count() as f32, powers)
        };
        // These are the frames that gave the brightness. With few photons, others would have another.
        let (near, fresh, _) = bands(&present, usize::from(!alone));
        let (far, _, powers) =
            if !alone && present.len() > LAG { bands(&present, LAG) } else { (None, 0.0, ZERO) };
        let between = far.filter(|_| !self.as_white).and_then(|_| bands(&present[RUN..], 1).0);
        let powers = between.map(|between| (between.low, powers));
        near.or(far).map(|_| Site { brightness, near, far, fresh, powers })
    }
}

fn is_same(a: &Image, b: &Image) -> bool {
    a.values.iter().zip(&b.values).all(|(a, b)| a == b || (a + b).is_nan())
}

/// The median of a chi-squared variable over its mean, after Wilson and Hilferty.
fn chi_squared_median(freedom: f32) -> f32 {
    (1.0 - 2.0 / (9.0 * freedom)).powi(3)
}

/// Those of the `sites` that `change` least.
fn calmest<T>(mut sites: Vec<T>, change: impl Fn(&T) -> f32) -> Vec<T> {
    sites.sort_by(|a, b| change(a).total_cmp(&change(b)));
    let share = (50.0 / sites.len() as f64).clamp(CALM, 0.5);
    sites.truncate((share * sites.len() as f64).ceil() as usize);
    sites
}

/// The variance of each cosine. Smeared noise lies in the low frequencies, by which sites are chosen, so it is measured in other frames.
fn spectrum(sites: &[Site]) -> Option<Lanes> {
    let sites = calmest(sites.iter().filter_map(|site| site.powers.as_ref()).collect(), |site| site.0);
    let median = |k: usize| quantile(sites.iter().map(|site| site.1[k].into()), 0.5) as f32;
    let mut powers: Lanes = std::array::from_fn(|k| median(k) / chi_squared_median(RUN as f32));
    // The mean of a tile also flickers with the light, so its noise is carried on from the next cosines'.
    let next = powers[1].max(powers[SIDE]);
    powers[0] = (powers[1] * powers[SIDE] / powers[SIDE + 1]).max(next).min(PLATEAU * next);
    (sites.len() >= LEAST_SITES).then_some(powers)
}

/// What is typical of the calmest sites.
fn calm(sites: impl Iterator<Item = Bands>) -> Option<Bands> {
    let sites = calmest(sites.collect(), |site| site.low);
    let median =
        |value: &dyn Fn(&Bands) -> f32| quantile(sites.iter().map(|site| value(site).into()), 0.5) as f32;
    // The choice favours low bands that are small by chance, so their edge stands for them.
    let low = sites.last()?.low;
    let unchosen = (low / median(&|site| site.low)).min(ALIKE);
    Some(Bands {
        each: std::array::from_fn(|band| {
            median(&|site| site.each[band]) * if band <= LOW { unchosen } else { 1.0 }
        }),
        low,
        high: median(&|site| site.high / chi_squared_median(site.freedom)),
        freedom: sites.iter().map(|site| site.freedom).sum(),
        brightness: median(&|site| site.brightness),
    })
}

/// The share of the calmest sites' fine detail that is new in each frame, and not kept from the last.
fn renewed(sites: &[Site]) -> f32 {
    let both = || sites.iter().filter_map(|site| Some((site.near?, site.far?, site.fresh)));
    let calm = quantile(both().map(|(_, far, _)| f64::from(far.low / far.high)), CALM) as f32;
    let shares = both()
        .filter(|(_, far, _)| far.low / far.high <= calm)
        .map(|(near, far, fresh)| fresh * near.high / far.high);
    Some(quantile(shares.map(f64::from), 0.5) as f32).filter(|&share| share > 0.0).unwrap_or(1.0)
}

/// The high band's variance in each range of brightness, given the `sites` in that order and what is
/// typical `overall`. A range whose calmest sites still slope like a picture says nothing of the noise.
fn by_brightness(sites: &[Site], bands: impl Fn(&Site) -> Option<Bands>, overall: &Bands) -> Noise {
    let ranges = (sites.len() / LEAST_SITES).clamp(1, RANGES);
    let knot = |range: &[Site]| {
        let typical = calm(range.iter().filter_map(&bands))?;
        let slopes = typical.low / typical.high > PLATEAU * (overall.low / overall.high).clamp(1.0, PLATEAU);
        (!slopes).then_some([typical.brightness, typical.high])
    };
    let mut curve: Vec<[f32; 2]> = sites.chunks(sites.len().div_ceil(ranges)).filter_map(knot).collect();
    let least = curve.iter().fold(f32::INFINITY, |least, knot| least.min(knot[1]));
    if curve.iter().all(|knot| knot[1] < ALIKE * least) {
        return Noise::white(overall.high);
    }
    // Shot noise goes on growing in a straight line, past the brightest range that was measured.
    let mean = |axis: usize| curve.iter().map(|knot| knot[axis]).sum::<f32>() / curve.len() as f32;
    let moment =
        |axis: usize| curve.iter().map(|knot| (knot[0] - mean(0)) * (knot[axis] - mean(axis))).sum::<f32>();
    let slope = (moment(1) / moment(0).max(f32::MIN_POSITIVE)).max(0.0);
    let [darkest, brightest] = [curve[0], curve[curve.len() - 1]];
    if slope > 0.0 {
        curve.insert(0, [darkest[0] - 0.5 * darkest[1] / slope, 0.5 * darkest[1]]);
        curve.push([brightest[0] + 4.0, brightest[1] + 4.0 * slope]);
    }
    let noise = Noise { curve, ..Noise::white(0.0) };
    Noise {
        variance: sites.iter().map(|site| noise.at(site.brightness)).sum::<f32>() / sites.len() as f32,
        ..noise
    }
}
