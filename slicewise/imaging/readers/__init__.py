"""Any supported file or folder to a `Scan`.

A format is one module with `read(path) -> Scan`, listed in `formats`. It is imported only when it is needed.
"""

from slicewise.imaging.readers.digests import digest
from slicewise.imaging.readers.formats import is_scan, stem
from slicewise.imaging.readers.reading import read_scan

__all__ = ["digest", "is_scan", "read_scan", "stem"]
