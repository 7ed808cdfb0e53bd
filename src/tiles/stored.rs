//! A tiled model as a few long arrays, which is how it is saved.

use serde::{Deserialize, Serialize};

use super::Tiles;
use super::basis::{Basis, ROTATED};
use super::chains::Chains;
use super::lanes::{LANES, Lanes};
use super::passes::Tile;
use super::units::Units;
use crate::error::{Error, Result};

/// Each array runs over planes, then tiles, then a tile's own numbers.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    units: Units,
    noise: Vec<f32>,
    means: Vec<f32>,
    orders: Vec<u8>,
    /// Only the first format has any.
    rotations: Vec<f32>,
    variances: Vec<f32>,
    correlations: Vec<f32>,
    partials: Vec<f32>,
    /// The same three of the typical chains, tile by tile. The first format has none.
    #[serde(default)]
    typical: Vec<f32>,
}

impl From<Tiles> for Stored {
    fn from(Tiles { units, noise, tiles }: Tiles) -> Self {
        let all = |field: fn(&Tile) -> &[f32]| tiles.iter().flat_map(field).copied().collect();
        let typical = tiles.iter().flat_map(|tile| &tile.typical);
        Self {
            units,
            noise,
            means: all(|tile| &tile.mean),
            orders: tiles.iter().flat_map(|tile| tile.basis.order).collect(),
            rotations: all(|tile| &tile.basis.rotation),
            variances: all(|tile| &tile.chains.variance),
            correlations: all(|tile| &tile.chains.correlation),
            partials: all(|tile| &tile.chains.partial),
            typical: typical
                .flat_map(|chains| [chains.variance, chains.correlation, chains.partial])
                .flatten()
                .collect(),
        }
    }
}

impl TryFrom<Stored> for Tiles {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self> {
        let Stored { units, noise, means, orders, rotations, variances, correlations, partials, typical } =
            stored;
        units.check()?;
        let count = orders.len() / LANES;
        let rotation = if rotations.is_empty() { 0 } else { ROTATED.min(units.grid().area()).pow(2) };
        let lengths = [orders.len(), means.len(), variances.len(), correlations.len(), partials.len()];
        if lengths != [count * LANES; 5]
            || rotations.len() != count * rotation
            || ![0, 3 * count * LANES].contains(&typical.len())
        {
            return Err(Error::Data("the arrays of the tiled model differ in length".into()));
        }
        let tile = |index: usize| {
            let lanes = |values: &[f32]| -> Lanes { values.as_chunks().0[index] };
            Tile {
                mean: lanes(&means),
                basis: Basis {
                    order: orders.as_chunks().0[index],
                    rotation: rotations[index * rotation..][..rotation].into(),
                },
                chains: Chains {
                    variance: lanes(&variances),
                    correlation: lanes(&correlations),
                    partial: lanes(&partials),
                },
                typical: typical
                    .as_chunks()
                    .0
                    .as_chunks()
                    .0
                    .get(index)
                    .map(|&[variance, correlation, partial]| Chains { variance, correlation, partial }),
            }
        };
        let model = Self { tiles: (0..count).map(tile).collect(), units, noise };
        model.check().map(|()| model)
    }
}
