//! The kinds of dynamics that a model may hold.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::generator::Atlas;
use crate::inference::{Beam, Belief, Kalman};
use crate::prior::{Chains, Curved, Linear, Successors};
use crate::state_space::Unscented;

/// A part that a user wrote. It cannot be saved.
pub(crate) struct Own<T: ?Sized>(pub Arc<T>);

impl<T: ?Sized> Clone for Own<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> std::fmt::Debug for Own<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Own")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Prior {
    /// Independent groups of channels, which are their own latents.
    Chains(Vec<Arc<Chains>>),
    Linear(Arc<Linear>),
    Gpdm(Arc<Curved>),
    Successors(Arc<Successors>),
    #[serde(skip)]
    Own(Own<Unscented>),
}

impl Prior {
    /// The belief of each independent part, before the first frame.
    pub fn beliefs(&self, is_tempered: bool) -> Vec<Box<dyn Belief>> {
        match self {
            Self::Chains(groups) => {
                groups.iter().map(|group| Box::new(Kalman::new(group.clone())) as _).collect()
            }
            Self::Linear(linear) => vec![Box::new(Kalman::new(linear.clone()))],
            Self::Gpdm(gpdm) => vec![Box::new(Kalman::new(gpdm.clone()))],
            Self::Successors(successors) => vec![Box::new(Beam::new(successors.clone(), is_tempered))],
            Self::Own(own) => vec![Box::new(Kalman::new(own.0.clone()))],
        }
    }

    /// The groups of channels, if these are chains.
    pub fn groups(&self) -> &[Arc<Chains>] {
        if let Self::Chains(groups) = self { groups } else { &[] }
    }

    pub fn successors(&self) -> Option<&Successors> {
        if let Self::Successors(successors) = self { Some(successors) } else { None }
    }

    /// Whether its sizes suit this `atlas`, so many `inputs` at each step and so many training `frames`.
    pub fn has_shape(&self, atlas: &Atlas, inputs: usize, frames: usize) -> bool {
        match self {
            Self::Chains(groups) => {
                atlas.is_linear()
                    && !groups.is_empty()
                    && groups.iter().all(|group| group.has_shape(atlas.size()))
            }
            Self::Linear(linear) => linear.has_shape(atlas.dim(), inputs),
            Self::Gpdm(gpdm) => gpdm.has_shape(atlas.dim(), inputs),
            Self::Successors(successors) => {
                successors.has_dim(atlas.dim())
                    && successors.graph.timeline.len() == frames
                    && atlas.is_linear()
            }
            Self::Own(_) => true,
        }
    }
}
