"""Converts and verifies models that people have published, and compares each verdict with the recorded one.

    python benchmarks/published.py CLONES [TEXT] [--update]

published.txt lists the models. CLONES has a clone of each repository, at OWNER+NAME or OWNER+NAME/repo;
one that is missing is cloned. With TEXT, only the lines that hold it are run. `--python NAME` on a line has
`verify` run an older framework in .venv-NAME, which `make published-environments` sets up. `--delegate`
has it load a library from the model's repository, at the commit that the line names.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path, PurePosixPath

LIST = Path(__file__).with_suffix(".txt")
ROOT = Path(__file__).parents[1]
ORIGIN = re.compile(r"github:([^@]+)@(\w+):(.+)")


def git(clone, *arguments):
    return subprocess.run(["git", "-C", clone, *arguments], check=True, capture_output=True).stdout


def extract(clones, repository, commit, paths, folder):
    clone = clones / repository.replace("/", "+")
    if not clone.exists():
        git(clones, "clone", "--bare", "--filter=blob:none", f"https://github.com/{repository}", clone.name)
    clone = clone / "repo" if (clone / "repo").is_dir() else clone
    for entry in git(clone, "ls-tree", "-rz", commit, "--", *paths).decode().split("\0")[:-1]:
        description, _, name = entry.partition("\t")
        if not {"..", "/"}.intersection(PurePosixPath(name).parts):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(git(clone, "cat-file", "blob", description.split()[2]))


def onnxport(folder, *arguments):
    command = [sys.executable, "-m", "onnxport", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def split_flags(words):
    """The flags of the conversion, and those that only `verify` gets."""
    start = next((k for k, word in enumerate(words) if word in ("--delegate", "--python")), len(words))
    flags, oracle = words[:start], words[start:]
    if "--python" in oracle:
        oracle[-1] = ROOT / f".venv-{oracle[-1]}" / "bin" / "python"
    return flags, oracle


def judge(clones, origin, flags, oracle):
    """The verdict, and the reason for any but a match."""
    repository, commit, paths = ORIGIN.fullmatch(origin).groups()
    model, *_ = paths = paths.split(",")
    with tempfile.TemporaryDirectory() as folder:
        extract(clones, repository, commit, paths, Path(folder))
        converted = onnxport(folder, "convert", model, "-o", "converted.onnx", *flags)
        if converted.returncode:
            return "refused", converted.stderr
        verified = onnxport(folder, "verify", model, "converted.onnx", "--json", *flags, *oracle)
    verdict = json.loads(verified.stdout or "{}").get("verdict", "unverified")
    return verdict, "" if verdict == "match" else verified.stderr + verified.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clones", type=Path)
    parser.add_argument("text", nargs="?", default="")
    parser.add_argument("--update", action="store_true", help="record the verdicts in the list")
    options = parser.parse_args()
    counts, changed = Counter(), {}
    for line in LIST.read_text().splitlines():
        if options.text in line and (words := shlex.split(line, comments=True)):
            recorded, origin, *rest = words
            (flags, oracle), start = split_flags(rest), time.perf_counter()
            verdict, reason = judge(options.clones.absolute(), origin, flags, oracle)
            counts[f"{verdict} with flags" if flags else verdict] += 1
            if verdict != recorded:
                changed[line] = f"{verdict:13}{line.split(maxsplit=1)[1]}"
            print(
                f"{verdict:13}{time.perf_counter() - start:4.0f} s {origin}",
                " ".join(reason.split())[:400],
                flush=True,
            )
    print(
        ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()),
        f"({len(changed)} changed)",
    )
    if options.update:
        LIST.write_text("".join(changed.get(line, line) + "\n" for line in LIST.read_text().splitlines()))
    return bool(changed) and not options.update


if __name__ == "__main__":
    sys.exit(main())
