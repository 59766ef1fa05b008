from urllib.error import URLError

import numpy as np
import pytest
import timm
import torch
import torchvision
from torchvision.transforms.functional import normalize

from slicewise import parallel
from slicewise.errors import InputError
from slicewise.networks.imagenet import ImageNetEncoder
from tests.networks.narrow import narrow_vgg


def scan(count):
    """Discs of noise, with the first and last slices blank and the second full."""
    rng, (rows, columns) = np.random.default_rng(0), np.ogrid[:224, :224]
    radii = [0, 400, *rng.uniform(1, 90, count - 3), 0]
    discs = [np.hypot(rows - rng.integers(224), columns - rng.integers(224)) < radius for radius in radii]
    return (rng.random((count, 224, 224)) * discs).astype(np.float32)


def plainly(network, pictures):
    coloured = torch.zeros(len(pictures), 3, 224, 224)
    coloured[:, 0] = torch.from_numpy(pictures)
    with torch.no_grad():
        return network(normalize(coloured, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])).numpy()


def first_linear(vgg):
    return lambda pictures: vgg.classifier[:2](vgg.features(pictures).flatten(1))


def saved(network, folder):
    torch.save(network.state_dict(), folder / "weights.pth")
    return folder / "weights.pth"


def assert_same(found, expected):
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()
    assert np.abs(expected[0] - expected[1]).max() > 1e-2 * np.abs(expected).max()


def test_torchvisions_own_vgg11_from_a_file(tmp_path):
    torch.manual_seed(0)
    with torch.device("meta"):
        network = torchvision.models.vgg11()
    del network.classifier[2:]
    network.to_empty(device="cpu")
    for tensor in network.requires_grad_(False).parameters():
        noise = torch.randn(min(tensor.numel(), 1_000_003)) * (2 / max(tensor[0].numel(), 500)) ** 0.5
        tensor.copy_(torch.from_numpy(np.resize(noise.numpy(), tensor.shape)))
    pictures, file = scan(4), saved(network, tmp_path)
    found = ImageNetEncoder("vgg11", file)(pictures)
    file.unlink()
    assert found.shape == (4, 4096)
    assert_same(found, plainly(first_linear(network), pictures))


@pytest.mark.parametrize(("name", "layout"), [("vgg11", "A"), ("vgg16", "D")])
def test_a_vgg_matches_torch_by_either_route(name, layout, tmp_path):
    network, pictures = narrow_vgg(layout), scan(19)
    encoder, expected = ImageNetEncoder(name, saved(network, tmp_path)), plainly(first_linear(network), pictures)
    assert_same(encoder(pictures), expected)
    assert_same(plainly(encoder.network, pictures), expected)


def test_timms_names_for_a_vggs_weights():
    network, pictures = narrow_vgg("D"), scan(3)
    weights = {name.replace("classifier.0", "pre_logits.fc1"): each for name, each in network.state_dict().items()}
    weights["pre_logits.fc1.weight"] = weights["pre_logits.fc1.weight"].unflatten(1, (-1, 7, 7))
    assert_same(ImageNetEncoder("vgg16.tv_in1k", weights)(pictures), plainly(first_linear(network), pictures))


@pytest.mark.parametrize("name", ["resnet18", "test_resnet"])
def test_another_network_gives_what_its_classifier_reads(name, tmp_path):
    torch.manual_seed(0)
    network = (torchvision.models.resnet18() if name == "resnet18" else timm.create_model(name)).eval()
    pictures, encoder = scan(4), ImageNetEncoder(name, saved(network, tmp_path))
    network.fc = torch.nn.Identity()
    assert_same(encoder(pictures), plainly(network, pictures))
    assert np.array_equal(ImageNetEncoder(name, encoder.network.state_dict())(pictures), encoder(pictures))


@pytest.mark.parametrize("name", ["vgg11", "test_resnet"])
def test_the_number_of_threads_changes_no_bit(name, monkeypatch):
    network = narrow_vgg() if name == "vgg11" else timm.create_model(name)
    before, found = torch.get_num_threads(), []
    for threads in (3, 1):
        monkeypatch.setattr(parallel, "cpu_count", lambda threads=threads: threads)
        torch.set_num_threads(threads)
        found.append(ImageNetEncoder(name, network.state_dict())(scan(19)))
        assert torch.get_num_threads() == threads
    torch.set_num_threads(before)
    assert np.array_equal(*found)


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*arguments, **options):
        raise URLError("no route")

    monkeypatch.setattr(torchvision.models._api, "load_state_dict_from_url", offline)
    with pytest.raises(InputError, match=r"(?s)could not be downloaded.*no route.*vgg11-\w+\.pth.*--model.weights"):
        ImageNetEncoder("vgg11", None)


def test_wrong_weights_are_refused(tmp_path):
    file = saved(narrow_vgg("D"), tmp_path)
    for name, cause in (("vgg11", "VGG with 11 layers"), ("resnet18", "lack conv1.weight"), ("vgg12", "vgg12")):
        with pytest.raises(InputError, match=cause):
            ImageNetEncoder(name, file)
    file.write_bytes(file.read_bytes()[:999])
    with pytest.raises(InputError, match="could not be read from"):
        ImageNetEncoder("vgg16", file)
    with pytest.raises(InputError, match="no such file"):
        ImageNetEncoder("vgg11", tmp_path / "absent.pth")
