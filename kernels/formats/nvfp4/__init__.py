"""NVFP4: E2M1 values in blocks of 16, an E4M3 scale for each block, and a float32 scale above those.

The arithmetic is TransformerEngine's, one float32 operation at a time. The brackets matter: another order
moves values across ties. A block that holds NaN or infinity, or whose `amax` does, gets the NaN scale and
zero codes.
"""
