"""Stage one of Zhou et al.: learn to reconstruct slices."""

from torch import Tensor, nn

from lightning_modules.scheduled import ScheduledModule
from lightning_modules.settings import AutoencoderSettings
from slicewise.networks.autoencoder import Autoencoder


class AutoencoderModule(ScheduledModule):
    """Minimises the squared error of (N, modalities, H, W) batches."""

    def __init__(self, network: Autoencoder, settings: AutoencoderSettings) -> None:
        super().__init__(settings.weight_decay)
        self.network, self.settings = network, settings

    def learning_rates(self) -> dict[nn.Module, float]:
        return {self.network: self.settings.learning_rate}

    def training_step(self, pixels: Tensor) -> Tensor:
        return self._error(pixels, "train_loss")

    def validation_step(self, pixels: Tensor) -> None:
        self._error(pixels, "val_loss")

    def _error(self, pixels: Tensor, name: str) -> Tensor:
        error = nn.functional.mse_loss(self.network(pixels).float(), pixels)
        self.log(name, error, on_step=False, on_epoch=True, batch_size=len(pixels))
        return error
