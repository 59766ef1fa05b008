import torch
from torch import nn
from torchvision.models.vgg import cfgs, make_layers


def narrow_vgg(layout="A", outputs=48):
    """torchvision's VGG with a 32nd of the channels, and biases large enough to matter."""
    torch.manual_seed(0)
    features = make_layers([step if step == "M" else max(step // 32, 4) for step in cfgs[layout]])
    network = nn.ModuleDict({"features": features, "classifier": nn.Sequential(nn.Linear(16 * 49, outputs), nn.ReLU())})
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.normal_(layer.bias, 0.1, 0.2)
    return network.eval()
