"""The examples and links of the README and the docs. `<!-- not run -->` above a fence exempts its block."""

import re
import shlex
import subprocess
import sys
from itertools import chain, count
from pathlib import Path

import pytest

from edgeheads.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^(<!-- not run -->\n)? *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
FAST_SUBCOMMANDS = ("detect", "track", "eval", "anchors")


def read_code_blocks(page, *languages):
    """Return (code, should_run) for each fenced block in one of `languages`."""
    fences = FENCE.findall(page.read_text("utf-8"))
    return [(code, not exempt) for exempt, language, code in fences if language in languages]


def read_commands(page):
    """Yield (arguments, should_run) for each `edgeheads` command, without pipes and redirections."""
    for code, should_run in read_code_blocks(page, "sh", "bash", "shell", "console"):
        for line in re.split(r"\n|&&", code.replace("\\\n", " ")):
            if match := re.match(r"(?:\$ )?(?:\S*/|python3? -m )?edgeheads (.*?)(?: [|>].*)?$", line.strip()):
                yield shlex.split(match[1], comments=True), should_run


def parametrize_pages(predicate):
    return pytest.mark.parametrize("page", list(filter(predicate, PAGES)), ids=lambda page: page.name)


def read_prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def read_anchors(page):
    """Return the fragment that GitHub generates for each heading."""
    anchors = []
    for heading in re.findall(r"^#+ +(.*)", read_prose(page), re.MULTILINE):
        slug = re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")
        candidates = chain([slug], (f"{slug}-{number}" for number in count(1)))
        anchors.append(next(anchor for anchor in candidates if anchor not in anchors))
    return anchors


@parametrize_pages(lambda page: any(should_run for _, should_run in read_code_blocks(page, "python")))
def test_python_examples_run(page, temporary_checkout):
    script = "\n".join(code for code, should_run in read_code_blocks(page, "python") if should_run)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr


@parametrize_pages(lambda page: any(read_commands(page)))
def test_commands_run_or_use_existing_flags(page, temporary_checkout, capsys):
    """A command runs if its input is in the checkout or was written by an earlier one on the page."""
    for (subcommand, *arguments), should_run in read_commands(page):
        if should_run and subcommand in FAST_SUBCOMMANDS and arguments and Path(arguments[0]).exists():
            assert main([subcommand, *arguments]) == 0, capsys.readouterr().err
        elif not subcommand.isupper() and subcommand[0] != "-":
            capsys.readouterr()
            assert main([subcommand, "--help"]) == 0
            known_flags = re.findall(r"--[\w-]+", capsys.readouterr().out)
            assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= set(known_flags)


@parametrize_pages(None)
def test_link_targets_and_fragments_exist(page):
    broken_links = []
    for link in re.findall(r"\]\((?!\w+:)([^)]+)", read_prose(page)):
        file_name, _, fragment = link.partition("#")
        target = page.parent / file_name if file_name else page
        if not target.exists() or (fragment and fragment not in read_anchors(target)):
            broken_links.append(link)
    assert broken_links == []
