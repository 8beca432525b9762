"""Times flocc, the MPI libraries and a bare loop in turns. benchmarks/compare sets it up."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

ROOT = Path(__file__).resolve().parent.parent
SIZES = (8, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20)
FEWER_SIZES = SIZES[:-1]
BARE = "bare loop"
BARE_OPERATIONS = ("allreduce", "allgather", "alltoall", "broadcast", "halo")
RESOLUTION = 0.001
SAME_DISTANCE = 2  # cores in two L3 caches are about four times as far apart as cores in one
MOST_RUNS = 40  # of a library, for each that is wanted

Times = dict[str, list[float]]


@dataclass(frozen=True)
class Case:
    operation: str = "allreduce"
    mode: str = "fresh"
    sizes: tuple[int, ...] = SIZES
    ranks: int = 2
    tcp: bool = False
    most_calls: int = 2000
    settings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sample:
    microseconds: float
    distances: tuple[float, ...]  # of the cores before and after it, in nanoseconds


CASES = {
    "allreduce": Case(),
    "in-place": Case(mode="in-place"),
    "arena": Case(mode="arena"),
    "unchanged": Case(mode="unchanged"),
    **{name: Case(name) for name in ("reduce_scatter", "allgather", "alltoall", "broadcast")},
    "pingpong": Case("pingpong"),
    "halo": Case("halo"),
    "tcp": Case(tcp=True, most_calls=200),
    "tcp-pingpong": Case("pingpong", tcp=True, most_calls=200),
    "stream": Case(
        "broadcast", "one-root", FEWER_SIZES, settings=("FLOCC_RUNTIME_RUN_AHEAD=true",)
    ),
    **{
        name: Case(name, sizes=FEWER_SIZES)
        for name in ("iallreduce", "reduce", "gather", "scatter", "scan", "exscan", "sendrecv")
    },
    **{
        f"{name}v": Case(name, "uneven", FEWER_SIZES)
        for name in ("reduce_scatter", "allgather", "alltoall", "gather", "scatter")
    },
    "halo-arena": Case("halo", "arena", FEWER_SIZES),
    "barrier": Case("barrier", sizes=(8,)),
    "odd-sizes": Case(sizes=(24, 1000, 9000, 100_008, 3_000_008)),
    "late": Case(mode="late", sizes=(64 << 10, 1 << 20, 4 << 20), most_calls=8),
    "3-ranks": Case(sizes=(96, 64 << 10, 1 << 20), ranks=3, most_calls=16),
    "8-ranks": Case(sizes=(96, 64 << 10, 1 << 20), ranks=8, most_calls=16),
}


def build(prefix: Path, peers: Path) -> None:
    """Compiles timer.c for each library. Intel MPI has MPICH's ABI and ships no header."""
    for name, source, headers, home, libraries in (
        ("flocc", "flocc", prefix, prefix, ["-lflocc"]),
        ("bare", "nothing", prefix, prefix, []),
        ("openmpi", "mpi", peers / "openmpi-ucx", peers / "openmpi-ucx", ["-lmpi"]),
        ("mpich", "mpi", peers / "mpich", peers / "mpich", ["-lmpi"]),
        ("impi", "mpi", peers / "mpich", peers / "impi", ["-lmpi"]),
    ):
        sources = [
            f"{ROOT}/benchmarks/{file}.c" for file in ("timer", "distance", f"with_{source}")
        ]
        flags = ["-O3", "-march=native", "-fno-strict-aliasing", "-D_GNU_SOURCE", f"-I{ROOT}"]
        paths = [f"-I{headers}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib"]
        command = ["gcc", *flags, *sources, *paths, *libraries, "-o", f"{prefix}/timer-{name}"]
        subprocess.run(command, check=True)


def launchers(case: Case, prefix: Path, peers: Path) -> dict[str, list[str]]:
    ranks = ["-n", str(case.ranks)]
    fits = case.ranks <= len(os.sched_getaffinity(0))
    flocc = [*case.settings, f"{prefix}/bin/flocc", "run", *ranks, f"{prefix}/timer-flocc"]

    def open_mpi(**parameters: str) -> list[str]:
        settings = [f"OMPI_MCA_{key}={value}" for key, value in parameters.items()]
        launch = [f"{peers}/openmpi-ucx/bin/mpirun", "--allow-run-as-root", "--oversubscribe"]
        binding = ["--bind-to", "core" if fits else "none"]
        return [*settings, *launch, *binding, *ranks, f"{prefix}/timer-openmpi"]

    if case.tcp:
        return {
            "flocc": ["FLOCC_SHM_ENABLE=false", "FLOCC_NET_TRANSPORT=io_uring", *flocc],
            "Open MPI": open_mpi(pml="ob1", btl="self,tcp", btl_tcp_if_include="lo"),
        }
    local = ["-hosts", "127.0.0.1", "-launcher", "fork", *ranks]
    intel = [f"I_MPI_ROOT={peers}/impi", f"PATH={peers}/impi/bin:{os.environ['PATH']}"]
    found = {
        "flocc": flocc,
        "Intel MPI": [*intel, "I_MPI_FABRICS=shm", "mpiexec.hydra", *local, f"{prefix}/timer-impi"],
        "Open MPI": open_mpi(pml="ob1", btl="self,sm"),
    }
    if fits:  # these never yield, and take milliseconds a call without a core each
        ucx = open_mpi(pml="ucx", btl="self", pml_ucx_tls="any", pml_ucx_devices="any")
        mpich = [f"{peers}/mpich/bin/mpiexec", "-bind-to", "core", *local, f"{prefix}/timer-mpich"]
        found["Open MPI, UCX"] = ["UCX_TLS=self,sm", *ucx]
        found["MPICH"] = ["UCX_TLS=self,sm", *mpich]
    if case == Case(case.operation) and case.operation in BARE_OPERATIONS:
        found[BARE] = [f"{prefix}/timer-bare"]
    return found


def run(command: list[str], case: Case, sizes: list[int]) -> list[Sample]:
    arguments = [case.operation, case.mode, *map(str, (case.most_calls, *sizes))]
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as shared:
        line = ["env", f"DISTANCE_FILE={shared.name}", *command, *arguments]
        output = subprocess.check_output(line, text=True, timeout=600)
    rows = [row.split()[1:] for row in output.splitlines() if row.startswith("microseconds")]
    return [Sample(float(time), tuple(map(float, distances))) for time, *distances in rows]


def measure(case: Case, commands: dict[str, list[str]], rounds: int, distance: float) -> Times:
    """Each library's median time at each size, from runs with two ranks' cores that far apart."""
    kept: dict[str, dict[int, list[float]]] = {
        name: {size: [] for size in case.sizes} for name in commands
    }

    def counts(sample: Sample) -> bool:
        low, high = distance / SAME_DISTANCE, distance * SAME_DISTANCE
        return not distance or case.ranks > 2 or all(low < at < high for at in sample.distances)

    for _ in range(rounds * MOST_RUNS):
        for name, command in commands.items():
            if sizes := [size for size, times in kept[name].items() if len(times) < rounds]:
                for size, sample in zip(sizes, run(command, case, sizes), strict=True):
                    kept[name][size] += [sample.microseconds] if counts(sample) else []
    if any(len(times) < rounds for row in kept.values() for times in row.values()):
        sys.exit(f"{case.operation}: the cores were too seldom about {distance:.0f} ns apart")
    # A call can take less than the noise in the time that is taken off.
    return {
        name: [max(median(times), RESOLUTION) for times in row.values()]
        for name, row in kept.items()
    }


def size_label(size: int) -> str:
    for shift, unit in ((20, "MiB"), (10, "KiB")):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def time_label(time: float) -> str:
    return f"{time:.3g}" if time < 100 else f"{time:.0f}"


def speed_ups(times: Times, of: str = "flocc") -> list[float]:
    peers = [row for library, row in times.items() if library not in ("flocc", BARE)]
    return [min(theirs) / ours for ours, *theirs in zip(times[of], *peers, strict=True)]


def markdown(head: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


def library_table(name: str, times: Times) -> str:
    ratios = speed_ups(times)
    rows = [[library, *map(time_label, row)] for library, row in times.items()]
    rows.append([f"speed-up, mean {geometric_mean(ratios):.2f}", *(f"{r:.2f}" for r in ratios)])
    return markdown([f"{name}, µs", *map(size_label, CASES[name].sizes)], rows)


def summary_table(sizes: tuple[int, ...], results: dict[str, Times]) -> str:
    """A row for each case of these sizes."""
    rows = []
    for name, times in results.items():
        if CASES[name].sizes == sizes:
            for library in [each for each in ("flocc", BARE) if each in times]:
                ratios = speed_ups(times, library)
                pairs = zip(times[library], ratios, strict=True)
                cells = [f"{time_label(time)} ({ratio:.2f}x)" for time, ratio in pairs]
                label = name if library == "flocc" else f"{name}, {BARE}"
                rows.append([label, *cells, f"{geometric_mean(ratios):.2f}x"])
    return markdown(["flocc's µs (speed-up)", *map(size_label, sizes), "Geometric mean"], rows)


def draw_chart(path: Path, name: str, case: Case, times: Times) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")  # slow, and only needed here
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(7.5, 4), layout="constrained")
    for library, row in times.items():
        relative = [time / bare for time, bare in zip(row, times[BARE], strict=True)]
        style = {"flocc": "o-", BARE: "k--"}.get(library, ".-")
        axes.plot([size_label(size) for size in case.sizes], relative, style, label=library)
    axes.set(yscale="log", ylabel="time over the bare loop's", title=f"{name}: lower is faster")
    axes.set_yticks([1, 2, 4, 8], ["1x", "2x", "4x", "8x"])
    axes.minorticks_off()
    figure.legend(loc="outside right center")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/compare", description=__doc__)
    parser.add_argument("prefix", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("peers", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="draw the allreduce case into this SVG file")
    parser.add_argument(
        "--distance",
        type=float,
        default=0,
        help="count only runs in which a cache line's round trip takes about this many nanoseconds",
    )
    args = parser.parse_intermixed_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}; the cases are {', '.join(CASES)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    build(args.prefix, args.peers)
    probe = Case("barrier", sizes=(8,))
    (now,) = run(launchers(probe, args.prefix, args.peers)["flocc"], probe, [8])
    print(f"A cache line's round trip takes {now.distances[0]:.0f} ns just now.", file=sys.stderr)
    results = {}
    for name in args.cases or CASES:
        case = CASES[name]
        commands = launchers(case, args.prefix, args.peers)
        results[name] = measure(case, commands, args.rounds, args.distance)
        output = sys.stdout if name == "allreduce" else sys.stderr
        print(library_table(name, results[name]), file=output, flush=True)
        if args.chart and name == "allreduce":
            draw_chart(args.chart, name, case, results[name])
    for sizes in dict.fromkeys(CASES[name].sizes for name in results):
        print(summary_table(sizes, results))


if __name__ == "__main__":
    main()
