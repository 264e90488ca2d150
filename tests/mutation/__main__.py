"""Mutation-tests a copy of domain/, and fails if too few mutants are killed."""

import hashlib
import json
import os
import pickle
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

import click
import pytest

from .mutants import mutants_of
from .trials import ENDLESS, INVALID, KILLED, SURVIVED, Trials

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
KILLED_MIN = 0.95
WORDING = "wording"
# These lie outside tests/domain, and need nothing but the domain either.
PURE_TESTS = ("tests/results/conftest.py", "tests/results/test_query.py", "tests/sweeps/test_design.py")


@click.command(help=__doc__)
@click.argument("modules", nargs=-1)
@click.option("--folder", type=click.Path(path_type=Path), default=ROOT / "mutants", help="For the copy and verdicts.")
@click.option("--jobs", default=os.cpu_count(), help="How many mutants to try at once.")
@click.option("--survivors", is_flag=True, help="Trust the last run's kills, and try only the rest.")
def main(modules, folder, jobs, survivors):
    folder = folder.resolve()
    domain, record = copy(folder), folder / "verdicts.json"
    os.chdir(folder)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # A process with threads cannot be forked safely.
    files = [file for file in sorted(domain.rglob("*.py")) if str(file.relative_to(domain)).startswith(modules or "")]
    mutants = [mutant for file in files for mutant in remembered(file, domain, folder / "made")]
    verdicts = json.loads(record.read_text()) if record.exists() else {}
    verdicts |= {mutant.name: (WORDING, None) for mutant in mutants if mutant.wording}
    settled = (WORDING, KILLED, ENDLESS, INVALID) if survivors else (WORDING,)
    trials = Trials(domain, [one for one in mutants if verdicts.get(one.name, [None])[0] not in settled], jobs)
    if pytest.main([], [trials]) != pytest.ExitCode.OK:
        sys.exit("Nothing was measured.")
    verdicts |= {mutant.name: verdict for mutant, verdict in trials.verdicts.items()}
    record.write_text(json.dumps(verdicts, indent=0, ensure_ascii=False))
    sys.exit(report({mutant: verdicts[mutant.name][0] for mutant in mutants}, folder / "survivors.txt") < KILLED_MIN)


def copy(folder):
    """Laid out as it is installed, and found before the editable install."""
    parts = {f"forebay/{part}": part for part in ("domain", "ports", "adapters/memory", "adapters/system")}
    for to, source in (parts | {part: part for part in ("tests/domain", "tests/support")}).items():
        shutil.rmtree(folder / to, ignore_errors=True)
        shutil.copytree(ROOT / source, folder / to, ignore=shutil.ignore_patterns("__pycache__"))
    for package in ("forebay", "forebay/adapters"):
        (folder / package / "__init__.py").touch()
    for file in PURE_TESTS:
        (folder / file).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / file, folder / file)
    shutil.copy(HERE / "fixtures.py", folder / "tests/conftest.py")
    shutil.copy(HERE / "configuration.toml", folder / "pyproject.toml")
    return folder / "forebay/domain"


def remembered(file, domain, cache):
    module, source = str(file.relative_to(domain)), file.read_text()
    kept = cache / hashlib.sha256((module + source + (HERE / "mutants.py").read_text()).encode()).hexdigest()
    if not kept.exists():
        cache.mkdir(exist_ok=True)
        kept.write_bytes(pickle.dumps(mutants_of(module, source)))
    return pickle.loads(kept.read_bytes())


def report(verdicts, listing):
    counts, total = defaultdict(Counter), Counter(verdicts.values())
    for mutant, verdict in verdicts.items():
        counts[mutant.module][verdict] += 1
    for module, count in (*counts.items(), ("all", total)):
        killed = count[KILLED] + count[ENDLESS]
        share = killed / max(killed + count[SURVIVED], 1)
        print(f"{module:36}{killed:5} of {killed + count[SURVIVED]:4} {share:7.1%}")
    listing.write_text("".join(f"{one.name}\n" for one, verdict in verdicts.items() if verdict == SURVIVED))
    print(f"{total[ENDLESS]} of the killed never ended. The survivors are listed in {listing}.")
    print(f"Left out: {total[WORDING]} that only reword a message, and {total[INVALID]} that cannot be imported.")
    return share


main()
