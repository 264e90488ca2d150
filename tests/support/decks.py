"""A small black-oil deck of our own: 5 x 4 x 2 cells, a water injector and a producer, six report steps."""

import os
from pathlib import Path

from forebay.adapters.flow.catalogue import ReservoirSimulation
from forebay.adapters.flow.inputs import follow
from forebay.adapters.flow.simulation import run_reservoir_simulation
from forebay.domain.arguments import map_files
from forebay.domain.errors import Code, Failure
from forebay.domain.files import job_file
from support.calculations import RecordingContext

GRID = """\
DX
 40*100 /
DY
 40*100 /
DZ
 40*10 /
TOPS
 20*2000 /
"""

PORO = "PORO\n 20*0.25 20*0.15 /\n"

DECK = f"""\
RUNSPEC
TITLE
 A small waterflood
DIMENS
 5 4 2 /
OIL
WATER
GAS
DISGAS
METRIC
START
 1 'JAN' 2020 /
WELLDIMS
 2 2 1 2 /
EQLDIMS
/
TABDIMS
/
UNIFIN
UNIFOUT
GRID
INIT
{GRID}{PORO}PERMX
 40*200 /
PERMY
 40*200 /
PERMZ
 40*20 /
PROPS
PVTW
 200 1.02 4E-5 0.5 0 /
ROCK
 200 5E-5 /
DENSITY
 850 1020 0.9 /
SWOF
 0.2 0 1 0
 0.5 0.2 0.3 0
 0.8 0.6 0 0
 1 1 0 0 /
SGOF
 0 0 1 0
 0.4 0.4 0.1 0
 0.75 1 0 0 /
PVDG
 20 0.06 0.013
 100 0.011 0.016
 400 0.003 0.028 /
PVTO
 10 20 1.08 1.5 /
 50 100 1.2 1.1
    400 1.16 1.4 /
/
SOLUTION
EQUIL
 2000 200 2100 0 1900 0 1 /
RSVD
 1900 50
 2100 50 /
RPTRST
 BASIC=2 /
SUMMARY
FOPR
FOPT
FWIR
FPR
WBHP
/
BPR
 2 3 2 /
/
SCHEDULE
RPTRST
 BASIC=2 /
WELSPECS
 'INJ' 'G' 1 1 2000 'WATER' /
 'PROD' 'G' 5 4 2000 'OIL' /
/
COMPDAT
 'INJ' 1 1 1 2 'OPEN' 2* 0.2 /
 'PROD' 5 4 1 2 'OPEN' 2* 0.2 /
/
WCONPROD
 'PROD' 'OPEN' 'ORAT' 100 4* 50 /
/
WCONINJE
 'INJ' 'WATER' 'OPEN' 'RATE' 110 1* 400 /
/
TSTEP
 6*30 /
END
"""


def write(path, text=DECK):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def edited(*pairs, deck=DECK):
    for old, new in pairs:
        assert old in deck, old
        deck = deck.replace(old, new, 1)
    return deck


class Keeper:
    """Keeps files as a submission does, for tests that need no queue."""

    def __init__(self, confined=False):
        self.confined, self.kept, self.notes = confined, {}, {}
        self.jobs = {}  # The folder of each job's output, by its id.

    def keep(self, path):
        if not self._on_disk(path).is_file():
            raise Failure(Code.NOT_FOUND, f"no {path}")
        self.kept[Path(os.path.normpath(path))] = self._on_disk(path).read_bytes()
        return self._on_disk(path)

    def names_in(self, folder):
        return [path.name for path in self._on_disk(folder).glob("*")]

    def _on_disk(self, path):
        source = job_file(path)
        return self.jobs[source.job_id] / source.name if source else path


def submitted(deck, folder, confined=False, base=None, **arguments):
    """A job's arguments and context, with copies of what the deck refers to. `base` is a job to go on from."""
    keeper, context = Keeper(confined), RecordingContext(folder / "scratch")
    context.folder.mkdir(parents=True)
    if base:
        keeper.jobs[base.name] = base / "scratch"
    given = ReservoirSimulation(deck=deck, restart_from=base and base.name, **arguments)
    map_files(given, keeper.keep)
    follow(given, keeper)
    for original, content in keeper.kept.items():
        context.inputs[original] = copy = folder / "inputs" / original.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
    return map_files(given, context.inputs.get), context


def simulate(deck, folder, confined=False, **options):
    arguments, context = submitted(deck, folder, confined, **options)
    return run_reservoir_simulation(arguments, context), context
