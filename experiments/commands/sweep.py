"""`slicewise sweep`."""

from experiments.running import train_command
from slicewise.errors import InputError

DESCRIPTION = (
    "slicewise sweep FILE [flags]: try the settings of a W&B sweep file, such as sweeps/screening.yaml, with no "
    "account. Trials are ranked on held-out cases, and only the best is scored on the test patients."
)


def main(arguments: list[str]) -> None:
    if arguments and not arguments[0].startswith("-"):
        arguments = ["--sweep", *arguments]
    elif not any(argument.partition("=")[0] in ("-h", "--help", "--ckpt_path", "--sweep") for argument in arguments):
        raise InputError("Name the sweep file first, as in `slicewise sweep sweeps/screening.yaml --data.root COHORT`.")
    train_command("sweep", DESCRIPTION, arguments)
