"""`fedmarket export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from marketplace.cli.arguments import StudyFolder, import_from_here
from marketplace.wording import escaped


def export(
    study: StudyFolder,
    output: Annotated[Path, Option(metavar="MODEL.onnx", help="The file to write.")],
) -> None:
    """Write the whole model as one ONNX file.

    It runs without fedmarket, and has an input for each column that the model reads.
    """
    from marketplace.export import export_model

    import_from_here()
    export_model(study, output)
    print(f"Wrote {escaped(str(output))}. Keep it as private as the buyer's own rows.")
