"""A real run's log, and the factors that fit the model to it. docs/fit.md states the rules.

Each file becomes a `Reading` of raw metrics (`detection`). Those merge into one `Run` under the
summary's names (`run`), to which `fitting` fits.
"""

from .detection import read_log, read_log_file
from .logged_run import Run, observe
from .reading import Reading

__all__ = ["Reading", "Run", "observe", "read_log", "read_log_file"]
