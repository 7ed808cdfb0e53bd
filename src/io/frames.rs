//! The chosen frames of a clip, prepared, with their times.

use super::clip::{Clip, gather};
use super::options::no_frames;
use super::pace::stride;
use super::{Position, ReadOptions};
use crate::error::Result;
use crate::progress::Progress;
use crate::sequence::{Sequence, Source, Stamps};

pub(super) struct Frames {
    clip: Clip,
    /// The number in the file of the next frame.
    position: usize,
    /// The time step of the next frame that is chosen.
    step: usize,
    started: bool,
    ended: bool,
    options: ReadOptions,
    progress: Progress,
    /// Whether frames come as they happen.
    pub live: bool,
}

impl Frames {
    pub fn new(mut clip: Clip, options: &ReadOptions, progress: &Progress, live: bool) -> Result<Self> {
        options.range(clip.name(), clip.source.frame_rate)?;
        clip.source.frame_rate = options.frame_rate.or(clip.source.frame_rate);
        Ok(Self {
            position: clip.skipped,
            clip,
            step: 0,
            started: false,
            ended: false,
            options: options.clone(),
            progress: progress.clone(),
            live,
        })
    }

    /// About how many are still to come.
    pub fn length(&self) -> Option<usize> {
        let range = self.options.range(self.clip.name(), self.clip.source.frame_rate).ok()?;
        Some(self.clip.length?.min(range.end).saturating_sub(self.position.max(range.start)))
    }

    /// Whether the next frame, which starts at `time` if it has a stamp, is at or past `mark`.
    fn has_reached(&self, mark: Position, time: Option<f64>) -> bool {
        let rate = self.clip.source.frame_rate.unwrap_or(1.0);
        match mark {
            Position::Frame(frame) => self.position >= frame,
            Position::Seconds(seconds) => {
                time.map_or(self.position as f64, |time| time * rate) + 0.5 > seconds * rate
            }
        }
    }

    fn next_frame(&mut self) -> Result<Option<Sequence>> {
        while !self.ended {
            let Some(mut frame) = self.clip.frames.next().transpose()? else {
                if self.started {
                    self.options
                        .mask
                        .iter()
                        .try_for_each(|mask| mask.check_length(self.clip.name(), self.position))?;
                }
                break;
            };
            frame.source.stamps.take_if(|_| self.options.frame_rate.is_some());
            let time = frame.source.stamps.as_ref().map(|stamps| stamps.times[0]);
            let next_time = frame.source.stamps.as_ref().map(|stamps| stamps.end);
            let chosen = self.options.start.is_none_or(|start| self.has_reached(start, time));
            self.position += 1;
            // The frame after the last is not asked for, since it may be damaged.
            self.ended = self.options.end.is_some_and(|end| self.has_reached(end, next_time));
            self.progress.check()?;
            if chosen {
                self.started = true;
                frame.source.video = self.clip.source.video.clone();
                return self.options.prepare(&frame, self.position - 1).map(Some);
            }
        }
        if self.started {
            Ok(None)
        } else {
            Err(no_frames(self.clip.name(), self.position, self.options.start))
        }
    }

    /// Up to `most` frames, of which there are about `expected`.
    pub fn take(&mut self, most: usize, expected: usize, drop_idle_colour: bool) -> Result<Option<Sequence>> {
        let Some(first) = self.next_frame()? else { return Ok(None) };
        let number = self.position - 1;
        let Source { name, frame_rate, mut sound, .. } = self.clip.source.clone();
        let mut stamps = Vec::from_iter(first.source.stamps.clone());
        if let Some((sound, first)) = sound.as_mut().zip(stamps.first()) {
            sound.start += first.times[0];
        }
        let mut source = Source { name, first: number, frame_rate, sound, ..first.source.clone() };
        // A caller that reads in batches shows its own progress.
        let progress = if most == usize::MAX { self.progress.clone() } else { Progress::default() };
        let rest = (1..most).map_while(|done| {
            let total = if done + 1 < expected { expected } else { 0 };
            let frame =
                progress.advance("reading", done + 1, total).and_then(|()| self.next_frame()).transpose()?;
            stamps.extend(frame.iter().filter_map(|frame| frame.source.stamps.clone()));
            Some(frame)
        });
        let frames = if most == 1 { first } else { gather(first, rest, expected, drop_idle_colour)? };
        progress.advance("reading", frames.len(), frames.len())?;
        if let Some(last) = stamps.last() {
            let step = |one: &Stamps| {
                let next = self.step + stride((one.end - one.times[0]) / one.period);
                std::mem::replace(&mut self.step, next)
            };
            let steps: Vec<usize> = stamps.iter().map(step).collect();
            let has_skipped = steps[steps.len() - 1] >= steps.len();
            source.steps = (has_skipped || most < usize::MAX).then(|| steps.into());
            source.stamps =
                Some(Stamps { times: stamps.iter().map(|one| one.times[0]).collect(), ..last.clone() });
        }
        self.options.masked(frames.with_source(source), number).map(Some)
    }
}
