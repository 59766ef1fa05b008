"""`slicewise validate`."""

from experiments.evaluating import evaluate_command


def main(arguments: list[str]) -> None:
    evaluate_command("validate", "Score a model on its run's validation cases.", arguments)
