import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import cli
from slicewise.imaging import cache
from slicewise.imaging.cache import cache_home, cache_key, cache_sizes, cached_array, cached_json, entry_path, store
from slicewise.imaging.readers import digest, read_scan
from tests.imaging import writers as w

ARRAY = np.arange(1000.0)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SLICEWISE_CACHE", str(tmp_path / "cache"))


def never():
    raise AssertionError("the entry was computed again")


def cached_voxels(path):
    return cached_array("voxels", cache_key(digest(path)), lambda: read_scan(path).voxels)


def in_child(statements):
    program = f"import os, numpy as np; from slicewise.imaging.cache import *\n{statements}"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_an_entry_is_computed_once():
    cached_array("a", "key", lambda: ARRAY)
    np.testing.assert_array_equal(cached_array("a", "key", never), ARRAY)
    assert cached_json("a", "key", lambda: {"b": (1, 2)}) == cached_json("a", "key", never) == {"b": [1, 2]}


def test_every_setting_changes_the_key(monkeypatch):
    settings = [("a", 1), ("a", "1"), ("a1",), (1, "a"), ("a", 1, None), (["a", 1],), ({"a": 1},), ({"a": 1.0001},)]
    keys = {cache_key(*parts) for parts in settings}
    assert len(keys) == len(settings)
    assert cache_key({"a": 1, "b": 2}) == cache_key({"b": 2, "a": 1})
    monkeypatch.setattr(cache, "CACHE_VERSION", cache.CACHE_VERSION + 1)
    assert cache_key("a", 1) not in keys


@pytest.mark.parametrize("settled", [False, True])
def test_a_scan_overwritten_with_the_same_size_and_date_is_read_again(tmp_path, monkeypatch, settled):
    if settled:
        monkeypatch.setattr("slicewise.imaging.readers.memo.SETTLED_NS", 0)
    path = w.nifti(tmp_path / "a.nii")
    before = path.stat()
    cached_voxels(path)
    w.nifti(path, w.VOXELS + 1)
    while True:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if not settled or path.stat().st_ctime_ns != before.st_ctime_ns:
            break
    np.testing.assert_array_equal(cached_voxels(path), w.VOXELS + 1)


def test_a_scan_overwritten_between_its_digest_and_its_read_poisons_nothing(tmp_path):
    path = w.nifti(tmp_path / "a.nii")
    key = cache_key(digest(path))
    derived = cache_key({"slices": key}, "encoder")
    w.nifti(path, w.VOXELS + 1)
    for each in (key, f"{key}-affine", derived):
        cached_array("voxels", each, lambda: read_scan(path).voxels)
    assert not any(cache_sizes().values())
    np.testing.assert_array_equal(cached_voxels(w.nifti(path)), w.VOXELS)
    assert cache_sizes()["voxels"] > w.VOXELS.nbytes


@pytest.mark.parametrize(
    ("cached", "name", "value"), [(cached_array, "k.npy", ARRAY[:3]), (cached_json, "k.json", 12345)]
)
def test_an_entry_truncated_anywhere_is_computed_again_and_mended(cached, name, value):
    cached("a", "k", lambda: value)
    whole = entry_path("a", name).read_bytes()
    for length in range(len(whole)):
        entry_path("a", name).write_bytes(whole[:length])
        np.testing.assert_array_equal(cached("a", "k", lambda: value), value)
        assert entry_path("a", name).read_bytes() == whole


def test_a_process_that_dies_mid_write_leaves_no_entry():
    child = in_child("store('a', 'k.npy', lambda file: (np.save(file, np.zeros(1000)), file.flush(), os._exit(9)))")
    assert child.returncode == 9
    np.testing.assert_array_equal(cached_array("a", "k", lambda: ARRAY), ARRAY)


@posix
def test_when_the_system_cuts_a_write_short_the_run_goes_on():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\n"
    child = in_child(limit + "for _ in range(3): print(cached_array('a', 'k', lambda: np.ones(50_000)).sum())")
    assert child.stdout.count("50000.0") == 3, child.stderr
    assert child.stdout.count("full or cannot be written") == 1
    assert cache_sizes() == {"a": 0}


def test_a_full_disk_keeps_the_entry_that_was_there():
    def fill(file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    cached_array("a", "k", lambda: ARRAY)
    store("a", "k.npy", fill)
    np.testing.assert_array_equal(cached_array("a", "k", never), ARRAY)
    assert [file.name for file in (cache_home() / "a").iterdir()] == ["k.npy"]


def test_two_writers_at_once_leave_one_whole_entry():
    halfway = Barrier(2, timeout=60)

    def writer(letter):
        def write(file):
            for _ in range(2):
                file.write(letter * 10_000)
                assert not entry_path("a", "k").exists()
                halfway.wait()

        store("a", "k", write)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(writer, [b"a", b"b"]))
    assert entry_path("a", "k").read_bytes() in (b"a" * 20_000, b"b" * 20_000)


@posix
def test_an_array_in_use_outlives_another_run_that_replaces_or_clears_it():
    cached_array("a", "k", lambda: ARRAY)
    in_use = cached_array("a", "k", never)
    store("a", "k.npy", lambda file: np.save(file, ARRAY[:1]))
    cache.clear_cache()
    np.testing.assert_array_equal(in_use, ARRAY)


@posix
def test_the_cache_is_private_even_in_a_folder_that_was_open():
    cache_home().mkdir(parents=True)
    cache_home().chmod(0o777)
    cached_array("a", "k", lambda: ARRAY)
    assert [path.stat().st_mode & 0o777 for path in (cache_home(), *cache_home().rglob("*"))] == [0o700, 0o700, 0o600]


@posix
def test_entries_that_another_user_owns_are_not_trusted(monkeypatch):
    cached_json("a", "k", lambda: "planted")
    planted, other = cache_home(), os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: other)
    planted.rename(cache_home())
    assert cached_json("a", "k", lambda: "computed") == "computed"


def test_the_command_shows_the_size_and_clears_only_the_cache(tmp_path, capsys):
    cached_array("slices", "k", lambda: ARRAY)
    (tmp_path / "cache" / "thesis.txt").write_text("mine")
    assert cli.main(["cache"]) == 0
    assert "slices         8.1 kB" in capsys.readouterr().out
    assert cli.main(["cache", "--clear"]) == 0
    assert [file.name for file in (tmp_path / "cache").iterdir()] == ["thesis.txt"]
