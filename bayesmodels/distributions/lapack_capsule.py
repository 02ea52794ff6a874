"""LAPACK's dgeqrt without the GIL, which SciPy's wrapper holds, so that blocks can use threads."""

import ctypes

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_lapack

from bayesmodels.runtime.arrays import Array

_capsule = LowLevelCallable.from_cython(cython_lapack, "dgeqrt")
_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_dgeqrt = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 9)(
    _get_pointer(_capsule.function, _capsule.signature.encode())
)


def factorize_in_place(rows: Array, panel_width: int) -> None:
    """Overwrite the upper triangle of a column-major array with the R of its QR decomposition."""
    reflectors, work = np.empty((2, panel_width * rows.shape[1]))
    m, n, nb, info = (
        ctypes.byref(ctypes.c_int(number)) for number in (*rows.shape, panel_width, 0)
    )
    _dgeqrt(m, n, nb, rows.ctypes.data, m, reflectors.ctypes.data, nb, work.ctypes.data, info)
