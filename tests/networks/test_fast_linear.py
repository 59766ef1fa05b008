import pytest
import torch

from slicewise.networks.fast_linear import FastLinear, gelu_of

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(7, 33), (2, 5, 33), (2, 3, 4, 33)])
def test_it_is_float32_exact_whatever_the_layout(shape, bias):
    torch.manual_seed(0)
    layer, rows = FastLinear(33, 19, bias), 3 * torch.randn(shape[::-1]).permute(*range(len(shape))[::-1])
    with torch.no_grad():
        exact = rows.double() @ layer.weight.double().T + (layer.bias if bias else 0)
        torch.testing.assert_close(layer(rows), exact.float())
        torch.testing.assert_close(gelu_of(layer, rows), (exact * torch.special.ndtr(exact)).float())


@pytest.mark.parametrize("shape", [(1, 33), (7, 33), (2, 3, 4, 33)])
def test_its_gradients_are_those_of_a_plain_layer(shape):
    torch.manual_seed(0)
    fast, plain, rows = FastLinear(33, 19), torch.nn.Linear(33, 19), torch.randn(shape, requires_grad=True)
    plain.load_state_dict(fast.state_dict())
    slopes = torch.randn(*shape[:-1], 19)
    found, wanted = (torch.autograd.grad(each(rows), [rows, *each.parameters()], slopes) for each in (fast, plain))
    torch.testing.assert_close([fast(rows), *found], [plain(rows), *wanted])
