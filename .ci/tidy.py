"""Runs clang-tidy on every C and C++ file of a build. Usage: tidy.py BUILD_FOLDER CLANG_TIDY [FOLDER...]

Parsing the headers takes most of its time, so the files of one folder are checked as one unit.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PREPROCESSOR_FLAG = re.compile(r"-D.*|-I.*|-isystem|/.*/include\b.*")


def sources_of(file: Path) -> list[Path]:
    """A unity build's file stands for those that it includes."""
    if "Unity" in file.parts:
        return [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]
    return [] if ROOT / "build" in file.parents else [file]


def is_alone(source: Path) -> bool:
    """Highway includes one again for each target, some clash with LibTorch's macros or with omp.h, and some are C."""
    has_torch_macros = "#undef CHECK" in source.read_text()
    return source.name in ("dispatch.cpp", "affinity.cpp") or has_torch_macros or source.suffix == ".c"


def unit_text(sources: list[Path]) -> str:
    """Each program's main gets a name of its own."""
    parts = (f'#define main main{i}\n#include "{source}"\n#undef main\n' for i, source in enumerate(sources))
    return "#include <fmt/format.h>\n" + "".join(parts)


def find_units(build: Path) -> dict[tuple[str, ...], tuple[list[Path], list[str]]]:
    units: dict[tuple[str, ...], tuple[list[Path], list[str]]] = {}
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        flags = [word for word in shlex.split(entry["command"])[1:-4] if PREPROCESSOR_FLAG.fullmatch(word)]
        for source in sources_of(Path(entry["file"])):
            if source in seen:
                continue
            seen.add(source)
            parts = source.relative_to(ROOT).parts
            backend = [flag for flag in flags if flag.startswith("-DKILN_BACKEND=")]
            key = parts if is_alone(source) else (*parts[:2], *backend)
            members, all_flags = units.setdefault(key, ([], []))
            members.append(source)
            all_flags += flags
    return units


def main() -> None:
    build, tidy, chosen = Path(sys.argv[1]), sys.argv[2], [ROOT / folder for folder in sys.argv[3:]]
    compiler = re.findall(r"CMAKE_CXX_COMPILER:\w+=(.*)", (build / "CMakeCache.txt").read_text())[0]
    search = subprocess.run([compiler, "-E", "-xc++", "-v", os.devnull], capture_output=True, text=True, check=True)
    # The standard library and the C library are the compiler's, but its intrinsics are not clang's.
    folders = [os.path.normpath(line) for line in re.findall(r"^ (/\S+)$", search.stderr, re.MULTILINE)]
    system = [
        f"-idirafter{folder}"
        for folder in folders
        if not folder.endswith(("/include", "-fixed")) or "sysroot" in folder
    ]
    system = [flag.replace("-idirafter", "-isystem") if "c++" in flag else flag for flag in system]
    (build / "tidy").mkdir(exist_ok=True)

    def check(number: int, sources: list[Path], flags: list[str]) -> bool:
        unit = sources[0]
        # Clang follows paths only through the main file. That takes up to ten minutes for a test that calls LibTorch,
        # so a lone test is included like the others.
        is_c = unit.suffix == ".c"
        if len(sources) > 1 or (unit.is_relative_to(ROOT / "tests") and not is_c):
            unit = build / "tidy" / f"unit{number}.cpp"
            unit.write_text(unit_text(sources))
        command = [tidy, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit), "--", "-w"]
        command.append("-std=c99" if is_c else "-std=c++20")
        command += ["-fopenmp", "-nostdlibinc", *flags, *system, f"-isystem{Path(compiler).parent.parent / 'include'}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        print(done.stdout, done.stderr if done.returncode else "", sep="", end="", flush=True)
        return done.returncode == 0

    units = [
        unit
        for unit in find_units(build).values()
        if not chosen or any(unit[0][0].is_relative_to(folder) for folder in chosen)
    ]
    units.sort(key=lambda unit: -len(unit[0]))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, range(len(units)), *zip(*units, strict=True)))
    print(f"clang-tidy: {sum(len(sources) for sources, _ in units)} files, {results.count(False)} units with findings")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
