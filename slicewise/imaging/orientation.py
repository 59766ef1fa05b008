"""One orientation for every scan, however it was stored."""

from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from slicewise.imaging.scan import Scan


def canonical(scan: Scan) -> Scan:
    """Flip and permute the axes to the nearest RAS+ order. No voxel is interpolated or copied."""
    orientation = io_orientation(scan.affine)
    affine = scan.affine @ inv_ornt_aff(orientation, scan.voxels.shape)
    return Scan(apply_orientation(scan.voxels, orientation), affine, scan.has_geometry)
