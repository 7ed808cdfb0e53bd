//! Overlapping tiles that cover a frame, and the windows that blend them.

use std::f32::consts::PI;

fn bump(offset: usize, side: usize) -> f32 {
    (PI * (offset as f32 + 0.5) / side as f32).sin()
}

/// The tiles along one side of a frame.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    /// The length of the frame.
    pub length: usize,
    /// The length of a tile, which is never more than the frame's.
    pub side: usize,
    /// Where each tile starts. The last is flush with the edge.
    pub starts: Vec<usize>,
    /// A window for each tile, one after another. At each pixel they sum to 1.
    windows: Vec<f32>,
}

impl Axis {
    fn new(length: usize, side: usize, stride: usize) -> Self {
        let side = side.min(length);
        let starts: Vec<usize> =
            (0..length - side).step_by(stride.clamp(1, side)).chain([length - side]).collect();
        let pixels = || {
            starts.iter().flat_map(|start| (0..side).map(move |offset| (start + offset, bump(offset, side))))
        };
        let mut totals = vec![0.0; length];
        pixels().for_each(|(pixel, weight)| totals[pixel] += weight);
        let windows = pixels().map(|(pixel, weight)| weight / totals[pixel]).collect();
        Self { length, side, starts, windows }
    }

    /// The weight of each pixel of tile `index`.
    pub fn window(&self, index: usize) -> &[f32] {
        &self.windows[index * self.side..][..self.side]
    }

    /// The offset from which tile `index` owns its pixels, when the stride divides the side. Each
    /// pixel has one owner, and most tiles own none.
    pub fn owned_from(&self, index: usize) -> usize {
        match self.starts[index] % self.side {
            0 => 0,
            past if index + 1 == self.starts.len() => self.side - past,
            _ => self.side,
        }
    }
}

/// Tiles numbered row by row. A tile's pixels are numbered row by row too.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    pub rows: Axis,
    pub columns: Axis,
}

impl Grid {
    /// Square tiles of `side`, `stride` apart, on a frame of at least one pixel.
    pub fn new(height: usize, width: usize, side: usize, stride: usize) -> Self {
        Self { rows: Axis::new(height, side, stride), columns: Axis::new(width, side, stride) }
    }

    /// The number of tiles.
    pub fn count(&self) -> usize {
        self.rows.starts.len() * self.columns.starts.len()
    }

    /// The number of pixels in a tile.
    pub fn area(&self) -> usize {
        self.rows.side * self.columns.side
    }

    /// The row and column of a tile in the grid.
    pub fn place(&self, tile: usize) -> (usize, usize) {
        (tile / self.columns.starts.len(), tile % self.columns.starts.len())
    }

    /// The row and column in the frame of a tile's first pixel.
    pub fn corner(&self, tile: usize) -> [usize; 2] {
        let (row, column) = self.place(tile);
        [self.rows.starts[row], self.columns.starts[column]]
    }

    /// The tiles that own pixels. They partition the frame.
    pub fn owners(&self) -> Vec<usize> {
        let owns = |&tile: &usize| {
            let (row, column) = self.place(tile);
            self.rows.owned_from(row) < self.rows.side && self.columns.owned_from(column) < self.columns.side
        };
        (0..self.count()).filter(owns).collect()
    }

    /// The tile whose corner is nearest to a point, if tiles overlap by half.
    pub fn nearest(&self, [y, x]: [f32; 2]) -> usize {
        let index =
            |at: f32, axis: &Axis| ((2.0 * at / axis.side as f32 + 0.5) as usize).min(axis.starts.len() - 1);
        index(y, &self.rows) * self.columns.starts.len() + index(x, &self.columns)
    }

    pub fn is_at_edge(&self, tile: usize) -> bool {
        let (row, column) = self.place(tile);
        [0, self.rows.starts.len() - 1].contains(&row) || [0, self.columns.starts.len() - 1].contains(&column)
    }

    /// Whether a tile is on a black square of a chessboard or at an edge. Those cover the frame.
    pub fn is_sparse(&self, tile: usize) -> bool {
        let (row, column) = self.place(tile);
        (row + column).is_multiple_of(2) || self.is_at_edge(tile)
    }

    /// The weight of each pixel of a tile, before it is divided by the sum of those that overlap.
    pub fn window<const N: usize>(&self) -> [f32; N] {
        let width = self.columns.side;
        std::array::from_fn(|k| bump(k / width % self.rows.side, self.rows.side) * bump(k % width, width))
    }

    /// For each pixel of a tile, its index in the frame and its blending weight.
    pub fn pixels(&self, tile: usize) -> impl Iterator<Item = (usize, f32)> + '_ {
        let (row, column) = self.place(tile);
        let corner = self.rows.starts[row] * self.columns.length + self.columns.starts[column];
        self.rows.window(row).iter().enumerate().flat_map(move |(y, down)| {
            let first = corner + y * self.columns.length;
            self.columns.window(column).iter().enumerate().map(move |(x, across)| (first + x, down * across))
        })
    }
}
