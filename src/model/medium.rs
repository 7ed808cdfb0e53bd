//! The kind of frames that a model was fitted to, and how later input is made like them.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::sequence::{
    Capture, Depth, Preparation, Sequence, Source, Stack, Video, describe_shape, image_shape,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Medium {
    pub shape: Vec<usize>,
    pub preparation: Preparation,
    pub channels: Option<Vec<String>>,
    frame_rate: Option<f64>,
    /// The type of the stored values, and of the pixels that they stand for.
    pub stored: Depth,
    pixels: Option<Depth>,
    #[serde(default)]
    video: Option<Video>,
    #[serde(default)]
    stack: Option<Stack>,
    #[serde(default)]
    capture: Option<Capture>,
}

impl Medium {
    pub fn of(sequence: &Sequence) -> Self {
        let Source { preparation, channels, frame_rate, .. } = sequence.source.clone();
        let stored = sequence.values().depth();
        let pixels = sequence.pixel_depth();
        Self {
            shape: sequence.shape().to_vec(),
            preparation,
            channels: channels.map(|names| names.to_vec()),
            frame_rate,
            stored,
            pixels,
            video: sequence.source.video.as_deref().cloned(),
            stack: sequence.source.stack.as_deref().cloned(),
            capture: sequence.source.for_new_frames().capture,
        }
    }

    /// The source of frames that a model makes up.
    pub fn source(&self) -> Source {
        Source {
            frame_rate: self.frame_rate,
            depth: self.pixels,
            channels: self.channels.clone().map(Into::into),
            preparation: self.preparation.clone(),
            video: self.video.clone().map(Into::into),
            stack: self.stack.clone().map(Into::into),
            capture: self.capture.clone(),
            ..Source::default()
        }
    }

    /// The sequence, prepared as the training frames were, or an error if it cannot be like them.
    pub fn admit(&self, sequence: &Sequence) -> Result<Sequence> {
        let sequence = &sequence.in_order_of(self.channels.as_deref())?;
        let fits = sequence.conform(&self.shape).shape() == self.shape && self.preparation.crop.is_none();
        let sequence = if fits && self.preparation.missing.is_empty() {
            sequence.clone()
        } else {
            self.preparation.apply(sequence)?
        }
        .conform(&self.shape);
        if sequence.shape() != self.shape {
            let name = sequence.name();
            let has = describe_shape(sequence.shape());
            let needs = describe_shape(&self.shape);
            let cure = match (sequence.image_shape(), image_shape(&self.shape)) {
                (Some(_), Some([height, width, _])) => format!("; resize it with --size {width}x{height}"),
                _ => String::new(),
            };
            return Err(Error::Data(format!("{name} has {has} but the model has {needs}{cure}")));
        }
        if sequence.is_empty() {
            return Err(Error::Data(format!("{} has no frames", sequence.name())));
        }
        sequence.check_finite().map(|()| sequence)
    }
}
