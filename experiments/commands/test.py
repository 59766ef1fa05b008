"""`slicewise test`."""

from experiments.evaluating import evaluate_command


def main(arguments: list[str]) -> None:
    evaluate_command("test", "Score a model on its run's test cases, or on the cohort of --data.root.", arguments)
