"""The processes of a run. There is one unless `--trainer.devices` or `--trainer.num_nodes` asks for more."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

import torch
from lightning_fabric import Fabric
from lightning_fabric.strategies import DDPStrategy
from lightning_fabric.utilities.exceptions import MisconfigurationException
from lightning_fabric.utilities.rank_zero import rank_zero_only

from experiments.recipe import Recipe
from slicewise.console import console
from slicewise.errors import InputError

T = TypeVar("T")

# The other ranks wait this long for one that is working alone.
PATIENCE = timedelta(hours=12)


class Ranks:
    """DDP runs the whole command in every process, so they have to agree on folders and share out the work.

    Lightning has no process group before a Trainer's first call. Fabric makes it earlier, and the Trainers join it.
    """

    def __init__(self, recipe: Recipe) -> None:
        trainer = recipe.config.trainer
        hardware = {"accelerator": trainer.accelerator, "devices": trainer.devices, "num_nodes": trainer.num_nodes}
        try:
            self.fabric = Fabric(**hardware)
        except (MisconfigurationException, RuntimeError, ValueError) as error:
            raise InputError(f"--trainer.accelerator or --trainer.devices cannot be had here: {error}") from error
        if isinstance(self.fabric.strategy, DDPStrategy):
            self.fabric = Fabric(**hardware, strategy=DDPStrategy(timeout=PATIENCE))
        self.several = False
        console.quiet = rank_zero_only.rank != 0

    def launch(self) -> None:
        """Start or join the other processes."""
        self.several = isinstance(self.fabric.strategy, DDPStrategy)
        if self.several:
            self.fabric.launch()

    def part(self) -> None:
        """End the work that is shared. The first one goes on alone."""
        self.wait()
        self.several = False

    @property
    def first(self) -> bool:
        """Whether this is the one that writes the run's folder."""
        return self.fabric.is_global_zero

    @property
    def device(self) -> torch.device:
        """This one's."""
        return self.fabric.device

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This one's part of some work."""
        return items[self.fabric.global_rank :: self.fabric.world_size] if self.several else items

    def wait(self) -> None:
        """Until all have come this far."""
        if self.several:
            self.fabric.barrier()

    def agreed(self, value: T) -> T:
        """The first one's value."""
        return self.fabric.broadcast(value) if self.several else value
