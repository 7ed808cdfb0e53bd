//! Between numpy's arrays and the library's values and matrices.

use bytes::Bytes;
use nalgebra::{DMatrix, DVector};
use numpy::ndarray::{Array2, ArrayViewD, ShapeBuilder};
use numpy::{
    IntoPyArray, PyArray2, PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::sequence::{Depth, Sequence, Values, with_depth, with_values};

pub(super) type Matrix<'py> = PyReadonlyArray2<'py, f64>;
pub(super) type Vector<'py> = PyReadonlyArray1<'py, f64>;
pub(super) type NewMatrix<'py> = Bound<'py, PyArray2<f64>>;

/// The memory of a numpy array, which lives and stays in place as long as the array is referred to.
struct Borrowed {
    _array: Py<PyUntypedArray>,
    bytes: *const [u8],
}

// SAFETY: the bytes are only read, and `Py` may be dropped on any thread.
unsafe impl Send for Borrowed {}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `_array` keeps them alive. As with numpy's own functions, the caller must not write
        // to an array while a call reads it.
        unsafe { &*self.bytes }
    }
}

/// The values of an aligned C-order array, without a copy.
pub(super) fn borrow(array: &Bound<'_, PyUntypedArray>) -> PyResult<Values> {
    for depth in [Depth::U8, Depth::U16, Depth::F32, Depth::F64] {
        with_depth!(depth, T => {
            if let Ok(typed) = array.cast::<PyArrayDyn<T>>() && array.is_c_contiguous() {
                let bytes = std::ptr::from_ref(bytemuck::cast_slice::<T, u8>(typed.try_readonly()?.as_slice()?));
                let owner = Borrowed { _array: array.clone().unbind(), bytes };
                return Ok(Values::from_bytes(depth, Bytes::from_owner(owner)));
            }
        });
    }
    Err(PyTypeError::new_err("the array must be in C order, and of uint8, uint16, float32 or float64"))
}

/// The `base` of an array whose memory is the library's.
#[pyclass(frozen, module = "framefold._native")]
struct Memory(Values);

/// The frames as an array, without a copy. It may be `writable` only if nothing else reads them.
pub(super) fn share<'py>(py: Python<'py>, frames: &Sequence, writable: bool) -> PyResult<Bound<'py, PyAny>> {
    let shape = [&[frames.len()], frames.shape()].concat();
    let memory = Memory(frames.values().clone());
    let base = Bound::new(py, memory)?;
    with_values!(&base.get().0, values => {
        let view = ArrayViewD::from_shape(shape, values).expect("a sequence has whole frames");
        // SAFETY: the array holds `base`, whose values never move.
        let array = unsafe { PyArrayDyn::borrow_from_array(&view, base.clone().into_any()) };
        if !writable {
            array.try_readwrite()?.make_nonwriteable();
        }
        Ok(array.into_any())
    })
}

/// Frames that the library has just computed, as an array of the caller's own.
pub(super) fn give(py: Python<'_>, frames: Sequence) -> PyResult<Bound<'_, PyAny>> {
    share(py, &frames, true)
}

pub(super) fn matrix(array: &Matrix<'_>) -> DMatrix<f64> {
    let view = array.as_array();
    DMatrix::from_iterator(view.nrows(), view.ncols(), view.t().iter().copied())
}

pub(super) fn matrices(arrays: &[Matrix<'_>]) -> Vec<DMatrix<f64>> {
    arrays.iter().map(matrix).collect()
}

pub(super) fn vector(array: &Vector<'_>) -> DVector<f64> {
    array.as_array().to_vec().into()
}

/// The matrix as an array in Fortran order, without a copy.
pub(super) fn give_matrix(py: Python<'_>, matrix: DMatrix<f64>) -> NewMatrix<'_> {
    let array = Array2::from_shape_vec(matrix.shape().f(), matrix.data.into());
    array.expect("a matrix has rows times columns values").into_pyarray(py)
}

pub(super) fn give_matrices(py: Python<'_>, matrices: Vec<DMatrix<f64>>) -> Vec<NewMatrix<'_>> {
    matrices.into_iter().map(|matrix| give_matrix(py, matrix)).collect()
}
