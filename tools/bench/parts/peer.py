"""A load of data that only another rank can see, against MPI alone. See peer.c."""

from .. import tables
from ..measure import Settings, UnavailableError, run_program


def run(settings: Settings) -> None:
    program = settings.programs / "bench_peer"
    if not program.exists():
        raise UnavailableError("Cairn was built without MPI")
    mebibytes = settings.scaled(1424)
    samples = run_program(
        settings.mpiexec, "-n", 2, program, settings.folder, mebibytes, settings.rounds
    )
    tables.speed_heading(
        f"{mebibytes:,} MiB between two ranks on this host, from cached files or, for MPI, "
        "from memory.",
        settings.rounds,
    )
    tables.speed_rows("Load from a peer", samples, {"MPI": 0.7})
