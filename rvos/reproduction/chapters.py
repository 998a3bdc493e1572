"""Execute the book's table chapters on a study, through papermill."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from rvos.errors import RvosError
from rvos.hardware import choose_device
from rvos.reproduction.study import ASSETS, Study

CHAPTERS = {  # The tables that each one shows.
    "13-reproducing-htr.ipynb": {
        *("htr-1", "htr-6", "htr-7", "htr-10"),
        *("htr-sgmg", "htr-5", "htr-8", "htr-9", "htr-code"),
    },
    "14-reproducing-tce-rvos.ipynb": {"tce-1", "tce-4", "tce-5", "tce-6", "tce-code"},
    "15-scorecard.ipynb": {"tce-htr", "tce-mcs", "htr-scenarios", "kinds", "longer", "language"},
}
FOLDERS = (ASSETS / "notebooks", ASSETS.parents[1] / "notebooks")  # In a wheel; in a checkout.


def run_chapters(tables: Iterable[str], study: Study, seed: int, device: str | None) -> None:
    """Leave an executed copy of each chapter that shows one of the tables in the study's folder."""
    if not (find_spec("papermill") and find_spec("ipykernel")):
        print("To get the executed chapters too: pip install papermill ipykernel", file=sys.stderr)
        return
    import papermill
    import zmq
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    class ThisPython(AsyncKernelManager):
        """An installed kernel named python3 may belong to another environment."""

        kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
        transport_encryption = "auto" if zmq.has("curve") else "disabled"

    parameters = vars(study) | {"out": str(study.folder.parent), "seed": seed}
    parameters["device"] = str(choose_device(device))
    source, tables = next(filter(Path.is_dir, FOLDERS)), set(tables)
    for name in (name for name, shown in CHAPTERS.items() if shown & tables):
        target = study.folder / name
        print(f"Executing {target}", file=sys.stderr)
        try:
            study.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(study.folder / ".chapters.lock"):
                papermill.execute_notebook(
                    source / name,
                    target,
                    parameters,
                    progress_bar=False,
                    kernel_manager_class=ThisPython,
                )
        except papermill.PapermillExecutionError as error:
            raise RvosError(f"{target} stopped at {error.ename}: {error.evalue}") from error
        except (OSError, RuntimeError) as error:
            raise RvosError(f"cannot execute {target} ({error}); add --no-notebooks") from error
