"""Shared fixtures, and the rule that an unexpected skip fails the run in CI."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# CI has no GPU. Every other requirement of a test is installed by .ci/run.
EXPECTED_SKIP_REASONS = re.compile(r"needs a (CUDA )?GPU")


def pytest_addoption(parser):
    parser.addoption(
        "--allow-missing",
        default="",
        metavar="MODULE,...",
        help="modules that this environment omits on purpose, so that tests may skip for them when CI=true",
    )


def _fail_unexpected_skip(report, config):
    if os.environ.get("CI") != "true" or not report.skipped or hasattr(report, "wasxfail"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    missing_module = re.match(r"could not import '(\w+)", reason)
    allowed_modules = config.getoption("--allow-missing").split(",")
    if not (missing_module[1] in allowed_modules if missing_module else EXPECTED_SKIP_REASONS.match(reason)):
        report.outcome, report.longrepr = "failed", f"unexpected skip with CI=true: {reason}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    _fail_unexpected_skip(report, item.config)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    _fail_unexpected_skip(report, collector.config)
    return report


@pytest.fixture
def temporary_checkout(tmp_path, monkeypatch):
    """Change to a temporary directory that links to the checkout's inputs, so that examples write nothing to it."""
    for name in ("edgeheads", "examples", "samples"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
