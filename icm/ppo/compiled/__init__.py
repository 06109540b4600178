"""The compiled engine: Numba kernels for dense networks, with gradients derived by hand.

Kernels use plain loops rather than array expressions and slice assignments, which take seconds to compile.
"""
