"""Encoders for BF16 input on Hopper and later, in far fewer instructions than the plain kernels.

They read two values as one word, give each thread whole runs of neighbours, and use inline PTX. Each step says
why it is exact. None has run on a GPU, so `guard.py` lets one run only after it has matched the reference.
"""
