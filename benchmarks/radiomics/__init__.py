"""Radiomics beside PyRadiomics and pictologics, which live in environments of their own. Linux only.

The peers' interpreters import this package too, so at import it needs only NumPy and the standard library.
"""

from benchmarks.radiomics.speed import rows

__all__ = ["rows"]
