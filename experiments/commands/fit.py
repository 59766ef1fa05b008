"""`slicewise fit`."""

from experiments.running import train_command


def main(arguments: list[str]) -> None:
    train_command("fit", "Train a recipe on one split by patient, and score its test patients.", arguments)
