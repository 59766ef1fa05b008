import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from slicewise.errors import InputError
from slicewise.imaging.masks import read_mask
from slicewise.imaging.readers import is_scan, read_scan, stem
from slicewise.imaging.readers.matlab import Record, read_record
from tests.imaging import writers as w

PICTURE = (w.VOXELS[:, :, 3].T // 4).astype(np.uint8)


def shown(path):
    return read_scan(path).voxels[:, :, 0].T.astype(int)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_every_mode_gives_the_same_grey(tmp_path, mode):
    Image.fromarray(PICTURE).convert(mode).save(tmp_path / "a.png")
    np.testing.assert_array_equal(shown(tmp_path / "a.png"), PICTURE)


def test_16_bit_colour_keeps_its_depth(tmp_path):
    deep = w.VOXELS[:, :, 3].T.astype(np.uint16)
    sitk.WriteImage(sitk.GetImageFromArray(np.dstack([deep] * 3), isVector=True), tmp_path / "a.png")
    np.testing.assert_array_equal(shown(tmp_path / "a.png"), deep)


def test_a_jpeg_is_upright_whatever_its_suffix(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "a.png", "JPEG", quality=100, exif=exif)
    assert np.abs(shown(tmp_path / "a.png") - PICTURE).max() <= 2


@pytest.mark.parametrize("names", [("a1", "b2"), ("p1_s1", "p1_s2", "p2_s1"), ("1", "1_mask"), ("front", "back")])
def test_pictures_of_different_things_are_not_a_scan(tmp_path, names):
    for name in names:
        Image.fromarray(PICTURE).save(tmp_path / f"{name}.png")
    assert not is_scan(tmp_path)
    with pytest.raises(InputError, match="is not one scan"):
        read_scan(tmp_path)


def test_slices_of_different_sizes_are_an_error(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "1.png")
    Image.fromarray(PICTURE[:30]).save(tmp_path / "2.png")
    with pytest.raises(InputError, match=r"2\.png\) is 34 x 30 pixels and the first is 34 x 40"):
        read_scan(tmp_path)


@pytest.mark.parametrize("side", [9000, 30000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    Image.fromarray(PICTURE).save(path := tmp_path / "a.bmp")
    content = path.read_bytes()
    path.write_bytes(content[:18] + side.to_bytes(4, "little") * 2 + content[26:])
    with pytest.raises(InputError, match="too large"):
        read_scan(path)


def test_stem_keeps_the_dots_of_a_name(tmp_path):
    assert stem(tmp_path / "W39_1998.09.19_Segm.NII.gz") == "W39_1998.09.19_Segm"


def test_a_figshare_file_gives_its_slice_mask_and_record(tmp_path):
    path = w.matlab(tmp_path / "1.mat", PICTURE.astype(np.int16), (PICTURE > 150).astype(np.uint8))
    np.testing.assert_array_equal(shown(path), PICTURE)
    np.testing.assert_array_equal(read_mask(path, read_scan(path)).voxels[:, :, 0].T, PICTURE > 150)
    assert read_record(path) == Record("glioma", "MR0402")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"1\.mat is truncated"):
        read_scan(path)


def test_real_matlab_files_lie_the_same_way_as_their_jpeg_copies(real_data):
    for path in (real_data / "figshare-mat").glob("*.mat"):
        copy = shown(real_data / "figshare" / "images" / f"{path.stem}.jpg")
        assert np.corrcoef(shown(path).ravel(), copy.ravel())[0, 1] > 0.98
        scan = read_scan(path)
        own, saved = (read_mask(file, scan) for file in (path, real_data / "figshare" / "masks" / f"{path.stem}.png"))
        assert np.array_equal(own.voxels, saved.voxels)
