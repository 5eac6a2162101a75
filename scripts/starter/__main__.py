"""Rebuilds the starter from the PA-100K images that SOURCE has, in the folder WORK. Run it again to resume.

python scripts/starter ~/pa100k-2k ~/starter
"""

import subprocess
from pathlib import Path

import click
from package import package
from remix import write_remixes
from table import write_table

from lgnet.cli.program import keep_freed_memory, module_command
from lgnet.store.stages import PACKAGES, STAGES

_PARAMS = """\
datasets:
  starter:
    root: crops
    test_share: 0
    categorical: [UpperColour, LowerColour]
    exclusive: [[Age*], [Front, Side, Back], ["*Sleeve"], [Trousers, Shorts, "Skirt&Dress"]]
preset: accurate
"""


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
def main(source: Path, work: Path) -> None:
    keep_freed_memory()
    if not (work / "crops/labels.csv").exists():
        write_table(source, work / "crops")
    has_remixes = write_remixes(work / "crops", work / "remixes")
    (work / "params.yaml").write_text(_PARAMS + ("student: {unlabelled: remixes}\n" if has_remixes else ""))
    for name, stage in STAGES.items():
        subprocess.run(module_command(PACKAGES[stage.program], name), cwd=work, check=True)
    package(work / "data/starter")


main()
