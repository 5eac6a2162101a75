"""The `lgnet-train` command."""

from lgnet.cli.program import add_stages, program
from lgnet.store.stages import TRAINER


@program
def main() -> None:
    """Train and evaluate LG-Net."""


add_stages(main, TRAINER)
