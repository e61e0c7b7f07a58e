"""The kernels of the tuned path, compiled by Numba into one object file.

`layout` and `library` never import Numba. The other modules are imported only to compile.
"""
