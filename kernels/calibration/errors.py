"""Calibration's refusal, and what it makes of other libraries' errors."""

import re

import torch

# The CPU's allocator, CUDA's driver and cuBLAS raise a plain RuntimeError.
OUT_OF_MEMORY = re.compile("allocate memory|out of memory|ALLOC_FAILED")


class CalibrationError(Exception):
    """Calibration cannot go on. The message gives the cause and a way out."""


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(OUT_OF_MEMORY.search(str(error)))


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
