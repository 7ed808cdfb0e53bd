"""The progress bar of a long call. The extension makes one once the call has lasted a moment."""

import sys
import warnings
from typing import Any

_wanted: bool | None = None


def set_progress(shown: bool | None) -> None:
    """Show progress bars always or never, or with None in a terminal and a notebook alone."""
    global _wanted
    _wanted = shown


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Bar:
    """Shows one stage of the work at a time, and leaves nothing behind."""

    def __init__(self) -> None:
        self._shown = _is_watched() if _wanted is None else _wanted
        self._stage: tuple[str, int] | None = None
        self._bar: Any = None

    def show(self, stage: str, done: int, total: int) -> None:
        if self._shown and (stage, total) != self._stage:
            with warnings.catch_warnings():
                # A notebook without widgets gets a bar of text, and needs no advice about that.
                warnings.simplefilter("ignore")
                from tqdm.auto import tqdm

            self.close()
            self._stage = stage, total
            self._bar = tqdm(desc=stage, initial=done, total=total or None, unit="", miniters=0, leave=False)
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
