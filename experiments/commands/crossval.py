"""`slicewise crossval`."""

from experiments.running import train_command


def main(arguments: list[str]) -> None:
    train_command("crossval", "Cross-validate a recipe by patient. The model is the folds' ensemble.", arguments)
