from tests.faults import scheduler
from tests.faults.checker import CHECKS
from tests.faults.run import FAULTS, run


def test_a_short_run_meets_every_fault_and_breaks_no_rule(tmp_path):
    faults = [name for name in FAULTS if name not in scheduler.FAULTS]
    report = run(tmp_path, seed=1, seconds=30, faults=faults, say=print)
    assert not report.violations, "\n".join(map(str, report.violations))
    assert report.converged_in is not None
    assert [name for name in faults if not report.faults[name]] == []
    assert [name for name in CHECKS if not report.checks[name]] == []
    assert report.checks["Ready"] > 100


def test_the_run_catches_an_operator_that_trusts_an_empty_list(tmp_path):
    report = run(tmp_path, seed=1, seconds=30, plant="prune-without-get", faults=["empty list"])
    assert report.violations
    assert {violation.rule for violation in report.violations} <= {"absence", "deletion"}


def test_the_run_catches_an_operator_that_ignores_slurm(tmp_path):
    report = run(tmp_path, seed=1, seconds=30, plant="ignores-slurm", faults=[])
    assert {violation.rule for violation in report.violations} == {"ready"}


def test_real_jobs_catch_an_operator_that_ignores_partitions(needs_slurm, tmp_path):
    report = run(tmp_path, seed=1, seconds=30, plant="ignores-partitions", faults=["closed partition"])
    assert {violation.rule for violation in report.violations} == {"real job"}
    assert report.checks["Ready where a real job starts"]
