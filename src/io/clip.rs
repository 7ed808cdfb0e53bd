//! Inputs that are decoded frame by frame.

use std::sync::mpsc;
use std::thread::JoinHandle;

use crate::error::{Error, Result};
use crate::sequence::{Sequence, Source, Values, check_memory, describe_shape, pixels, with_depth};

/// A decoder's frames, one at a time, and what it knew before the first.
pub(super) struct Clip {
    pub frames: Box<dyn Iterator<Item = Result<Sequence>> + Send>,
    pub source: Source,
    /// The number of frames in the file. For video it is an estimate.
    pub length: Option<usize>,
    /// How many frames the decoder leaves out at the start.
    pub skipped: usize,
}

impl Clip {
    pub fn name(&self) -> &str {
        self.source.name.as_deref().unwrap_or_default()
    }
}

/// Refuses a frame whose header claims an absurd size.
pub(super) fn check_frame_size(name: &str, width: usize, height: usize) -> Result<()> {
    const MOST_PIXELS: usize = 1 << 27;
    if width.saturating_mul(height) > MOST_PIXELS {
        return Err(Error::Limit(format!(
            "{name}: a frame of {width}x{height} is past the limit of {MOST_PIXELS} pixels; shrink or cut it first"
        )));
    }
    Ok(())
}

/// Runs a decoder on a thread of its own, a few frames ahead of the caller.
pub(super) struct ReadAhead {
    frames: Option<mpsc::Receiver<Result<Sequence>>>,
    thread: Option<JoinHandle<()>>,
}

impl ReadAhead {
    pub fn new<I>(start: impl FnOnce() -> Result<I> + Send + 'static) -> Self
    where
        I: Iterator<Item = Result<Sequence>>,
    {
        let (sender, receiver) = mpsc::sync_channel(8);
        let thread = std::thread::spawn(move || {
            // Sending fails only when the caller has stopped reading.
            let _ = match start() {
                Ok(mut frames) => frames.try_for_each(|frame| sender.send(frame).map_err(drop)),
                Err(error) => sender.send(Err(error)).map_err(drop),
            };
        });
        Self { frames: Some(receiver), thread: Some(thread) }
    }
}

impl Iterator for ReadAhead {
    type Item = Result<Sequence>;

    fn next(&mut self) -> Option<Self::Item> {
        self.frames.as_ref()?.recv().ok().or_else(|| {
            let crashed = self.thread.take()?.join().is_err();
            crashed.then(|| Err(Error::Data("the decoder failed; the file may be damaged".into())))
        })
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.frames = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Joins `first` and the `rest`, about `expected` frames in all, into one allocation. The result is
/// grey for as long as every frame is; with `drop_idle_colour`, equal channels count as grey.
pub(super) fn gather(
    first: Sequence,
    mut rest: impl Iterator<Item = Result<Sequence>>,
    expected: usize,
    drop_idle_colour: bool,
) -> Result<Sequence> {
    let name = first.name().to_owned();
    let depth = first.values().depth();
    let mut shape = match drop_idle_colour.then(|| pixels::without_idle_colour(&first)).flatten() {
        Some(grey) => grey.shape().to_vec(),
        None => first.shape().to_vec(),
    };
    let source = first.source.clone();
    let values: Values = with_depth!(depth, T => {
        let mut all: Vec<T> = Vec::new();
        let mut next = Some(first);
        let mut frames = 0;
        while let Some(mut frame) = next {
            if shape.len() == 2 && frame.shape() == [shape[0], shape[1], 3] {
                match pixels::without_idle_colour(&frame) {
                    Some(grey) => frame = grey,
                    None => {
                        shape.push(3);
                        check_length(&name, frames.max(expected), &shape, depth.bytes())?;
                        all = all.iter().map(|&value| [value; 3]).collect::<Vec<_>>().into_flattened();
                    }
                }
            }
            let frame = frame.conform(&shape);
            let Some(values) = frame.values().as_slice().filter(|_| frame.shape() == shape) else {
                let describe = |shape, bytes| format!("{} of {} bits", describe_shape(shape), 8 * bytes);
                let theirs = describe(frame.shape(), frame.values().depth().bytes());
                let ours = describe(&shape, depth.bytes());
                return Err(Error::Data(format!(
                    "{} has {theirs}, after {ours}; leave it out, or give --size WIDTHxHEIGHT if the sizes differ",
                    frame.name()
                )));
            };
            frames += 1;
            if all.len() + values.len() > all.capacity() {
                check_length(&name, frames.max(expected), &shape, depth.bytes())?;
                // Growing may copy everything, while room that is never touched costs nothing.
                let room = if frames <= expected { expected - frames + expected / 16 + 1 } else { frames / 2 + 1 };
                all.reserve_exact(room * values.len());
            }
            all.extend_from_slice(values);
            next = rest.next().transpose()?;
        }
        all.into()
    });
    Ok(Sequence::new(values, &shape)?.with_source(source))
}

fn check_length(name: &str, frames: usize, shape: &[usize], bytes: usize) -> Result<()> {
    let what = || format!("{name}: {frames} of its {}", describe_shape(shape));
    let cure = "shrink it with --size, --crop or --gray, or take a part with --start and --end";
    check_memory(frames as f64 * (shape.iter().product::<usize>() * bytes) as f64, what, cure)
}
