//! Runs the library on its own threads while the caller, without the GIL, watches for Ctrl-C and shows progress.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nalgebra::DVector;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rand::RngCore;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::Result;
use crate::gaussian::{Conditional, Gaussian, SigmaRule};
use crate::progress::{Observer, PATIENCE, Progress};
use crate::state_space;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
const MOST_THREADS: usize = 1024;

/// The threads, and the process that started them. It is locked only under the GIL, and so never
/// while Python forks.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

/// The pool, made anew if `threads` is given or if this process was forked, which leaves threads behind.
fn pool(_: Python<'_>, threads: Option<usize>) -> PyResult<Arc<ThreadPool>> {
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    let inherited = slot.take_if(|(owner, _)| *owner != process);
    if let (Some((_, pool)), None) = (&*slot, threads) {
        return Ok(pool.clone());
    }
    let threads = threads.or(inherited.as_ref().map(|(_, pool)| pool.current_num_threads()));
    // To drop it would wake threads that do not exist.
    std::mem::forget(inherited);
    let pool = ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
    let pool = pool.map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    Ok(slot.insert((process, Arc::new(pool))).1.clone())
}

/// Uses so many threads from now on; with none given, one for each core.
#[pyfunction]
pub(super) fn set_threads(py: Python<'_>, threads: Option<i64>) -> PyResult<()> {
    match threads {
        Some(threads) if !(1..=MOST_THREADS as i64).contains(&threads) => Err(PyValueError::new_err(
            format!("{threads} threads is past the limit: it must be from 1 to {MOST_THREADS}"),
        )),
        _ => pool(py, Some(threads.unwrap_or(0) as usize)).map(drop),
    }
}

/// What the calling thread and the work tell each other.
#[derive(Default)]
pub(super) struct Watch {
    cancelled: AtomicBool,
    notes: Mutex<Vec<String>>,
    /// The latest stage, with its steps that are done and in all.
    stage: Mutex<(String, usize, usize)>,
}

impl Observer for Watch {
    fn advance(&self, stage: &str, done: usize, total: usize) {
        let mut latest = self.stage.lock().unwrap_or_else(PoisonError::into_inner);
        stage.clone_into(&mut latest.0);
        latest.1 = done;
        latest.2 = total;
    }

    fn note(&self, text: &str) {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).push(text.into());
    }

    fn cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

impl Watch {
    pub fn progress(self: &Arc<Self>) -> Progress {
        Progress::new(self.clone())
    }

    /// Shows the latest stage on the `bar`, which it makes if there is none yet.
    fn show(&self, py: Python<'_>, bar: &mut Option<Py<PyAny>>) -> PyResult<()> {
        let latest = self.stage.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if bar.is_none() && !latest.0.is_empty() {
            *bar = Some(py.import("framefold._progress")?.call_method0("Bar")?.unbind());
        }
        bar.as_ref().map_or(Ok(()), |bar| bar.call_method1(py, "show", latest).map(drop))
    }

    /// Does `work`. If a signal handler raises meanwhile, the work is cancelled and that is raised.
    pub fn run<T: Send>(&self, py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
        let pool = pool(py, None)?;
        let mut outcome = None;
        let mut raised = None;
        let mut bar = None;
        let start = Instant::now();
        self.cancelled.store(false, Ordering::Relaxed);
        py.detach(|| {
            // A user's function that the work called may call back in, and must not wait for its own thread.
            if rayon::current_thread_index().is_some() {
                outcome = Some(work());
                return;
            }
            let (alive, ended) = channel();
            pool.in_place_scope(|scope| {
                scope.spawn(|_| {
                    // It is dropped at the end, even in a panic, which the scope passes on.
                    let _alive: Sender<()> = alive;
                    outcome = Some(work());
                });
                while raised.is_none()
                    && ended.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout)
                {
                    let attend = |py: Python<'_>| {
                        py.check_signals()?;
                        if start.elapsed() < PATIENCE { Ok(()) } else { self.show(py, &mut bar) }
                    };
                    raised = Python::try_attach(attend).and_then(PyResult::err);
                }
                self.cancelled.store(raised.is_some(), Ordering::Relaxed);
            });
        });
        if let Some(bar) = bar {
            bar.call_method0(py, "close")?;
        }
        let notes = std::mem::take(&mut *self.notes.lock().unwrap_or_else(PoisonError::into_inner));
        for note in notes {
            py.import("logging")?.call_method1("getLogger", ("framefold",))?.call_method1("info", (note,))?;
        }
        match raised {
            Some(raised) => Err(raised),
            None => Ok(outcome.expect("the scope waits for the work")?),
        }
    }
}

/// Does `work` under a [`Watch`] of its own.
pub(super) fn run<T: Send>(py: Python<'_>, work: impl FnOnce(&Progress) -> Result<T> + Send) -> PyResult<T> {
    let watch = Arc::<Watch>::default();
    watch.run(py, || work(&watch.progress()))
}

/// Dynamics that fail at the next step once the work is cancelled.
pub(super) struct Watched<'a> {
    pub inner: &'a dyn state_space::Dynamics,
    pub progress: &'a Progress,
}

impl state_space::Dynamics for Watched<'_> {
    fn start(&self) -> Gaussian {
        self.inner.start()
    }

    fn transition(&self, step: usize, state: &DVector<f64>) -> Gaussian {
        self.inner.transition(step, state)
    }

    fn linearise(&self, step: usize, belief: &Gaussian, rule: &SigmaRule) -> Result<Conditional> {
        self.progress.check()?;
        self.inner.linearise(step, belief, rule)
    }

    fn draw(&self, step: usize, state: &DVector<f64>, rng: &mut dyn RngCore) -> DVector<f64> {
        match self.progress.check() {
            Ok(()) => self.inner.draw(step, state, rng),
            Err(_) => DVector::zeros(0),
        }
    }
}
