"""`make faults`: the operator under random faults, with every stored version checked."""

import argparse
import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.faults import scheduler
from tests.faults.replica import PLANTS
from tests.faults.run import ALL_CHECKS, FAULTS, run


def say(message):
    print(time.strftime("%H:%M:%S"), message, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="make faults ARGS=", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="by default, a new one")
    parser.add_argument("--minutes", type=float, default=10, help="how long the faults last at least")
    parser.add_argument("--plant", choices=PLANTS, default="none", help="a bug for the run to catch")
    parser.add_argument(
        "--no-slurm", action="store_true", help="leave out the real Slurm, which needs Debian"
    )
    options = parser.parse_args()

    directory = Path(tempfile.mkdtemp(prefix="trainingclusters-faults-"))
    say(f"Seed {options.seed}. The logs are in {directory}, which is removed if all goes well.")
    left_out = (*scheduler.FAULTS, *scheduler.CHECKS) if options.no_slurm else ()
    faults, checks = ([name for name in names if name not in left_out] for names in (FAULTS, ALL_CHECKS))
    seconds = options.minutes * 60
    report = run(directory, seed=options.seed, seconds=seconds, plant=options.plant, faults=faults, say=say)

    counts = {name: report.faults[name] for name in faults} | {name: report.checks[name] for name in checks}
    for title, names in (("Faults", faults), ("Checked", checks)):
        print(f"\n{title}:", *(f"{counts[name]:8}  {name}" for name in names), sep="\n")
    if report.violations:
        sys.exit("\n".join([f"\nFailed with seed {options.seed}:", *map(str, report.violations)]))
    if missed := [name for name, count in counts.items() if not count]:
        sys.exit(f"\nNo violation, but the run never reached: {'; '.join(missed)}")
    print(f"\nNo violation. Converged {report.converged_in:.1f} s after the faults stopped.")
    shutil.rmtree(directory)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
