"""The generator of stochastic rounding."""

import torch

from halfbyte.kernels.formats.noise import draw_keys, noise


def test_noise_is_uniform_and_no_column_predicts_another():
    shape = torch.Size([8192, 256])
    draws = noise(draw_keys(torch.empty(shape[0], 1)), shape)
    assert draws.min() >= 0 and draws.max() < 1
    counts = draws.histc(64, 0, 1)
    assert ((counts - counts.mean()).square() / counts.mean()).sum() < 120  # Chi-squared, with a mean of 63.

    correlations = draws.T.corrcoef()
    for lag in range(1, 128):
        pairs = correlations.diagonal(lag)
        assert pairs.mean().abs() < 5 / (len(pairs) * shape[0]) ** 0.5  # Five standard errors.
