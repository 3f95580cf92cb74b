import json
import re
from unittest.mock import Mock

import pytest
import typer.main

from benchmarks.rollout_picture import PICTURE, draw
from docs.generate import PAGE, render
from freshfleet_cli.app import app
from freshfleet_runtime.aws.telemetry import AwsTelemetry
from freshfleet_runtime.shared.reports import Notice, NoticeKind
from freshfleet_runtime.shared.symptoms import Symptom
from sandbox.session import ROOT
from tests.support.docs import PAGES, samples


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == render(), "run make reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        other = page.parent / target if target else page
        assert other.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", other.read_text("utf-8").lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings}


def test_the_readme_shows_the_app_that_the_demo_deploys():
    [example, *_] = samples(PAGES[0], "python")
    assert example in (ROOT / "app.py").read_text()


def test_the_stateful_guide_shows_the_example():
    [example] = samples("stateful.md", "python")
    assert example in (ROOT / "examples/stateful_cluster.py").read_text()


def test_the_picture_of_a_rollout_is_current():
    assert PICTURE.read_text("utf-8") == draw(), "run python -m benchmarks.rollout_picture"


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_each_command_that_a_page_names_exists_with_its_flags(page):
    text = page.read_text("utf-8")
    for line in re.findall(r"`freshfleet ([a-z][^`]*)`", text):
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for item in command.params for flag in (*item.opts, *item.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", line)) <= flags | {"--help"}, line
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"(?:`|^)make ([\w-]+)", text, re.M)) <= set(targets)


def test_no_sample_is_left_out_of_the_tests():
    """Python has test_doc_samples. The others run in the tests of what they show."""
    found = [
        (page.name, language)
        for page in PAGES
        for language in re.findall(r"```(\w+)", page.read_text("utf-8"))
        if language not in ("python", "mermaid")
    ]
    assert found == [
        ("README.md", "sh"),  # test_installed and test_demo
        ("architecture.md", "text"),  # below
        ("audit.md", "sh"),  # age_audit/deployed
        ("audit.md", "json"),  # age_audit/deployed
        ("channels.md", "json"),  # audit/test_event_patterns
        ("freezes.md", "sh"),  # operations/test_freezing
        ("hooks.md", "json"),  # rollout/test_hooks
        ("operating.md", "sh"),  # test_tutorial
        *(("other-tools.md", name) for name in ("hcl", "yaml", "typescript")),  # test_other_tools
        ("packer.md", "hcl"),  # test_doc_samples and packer/test_amazon_builder
        ("runner-pools.md", "sh"),  # runners/test_boot
        ("runner-pools.md", "sh"),  # runners/test_deployed
        ("runners.md", "sh"),  # runners/test_deployed
        ("scan.md", "sh"),  # test_tutorial
        ("scan.md", "json"),  # scan/test_deployed
        *[("tutorial.md", "sh")] * 8,  # test_tutorial
        ("urgent-fix.md", "sh"),  # promotion/test_deployed
    ]


def test_the_tree_in_the_architecture_names_every_folder_of_the_runtime():
    [tree] = samples("architecture.md", "text")
    runtime = ROOT / "lambda_src/freshfleet_runtime"
    folders = {path.parent.name for path in runtime.glob("*/__init__.py")}
    named = re.findall(r"(\w+)/", tree.partition("freshfleet_runtime/")[2].partition("_cli/")[0])
    assert set(named) == folders


def test_each_notice_of_trouble_leads_to_an_entry_that_names_it():
    text = (ROOT / "docs/troubleshooting.md").read_text("utf-8")
    parts = (part.partition("\n") for part in text.split("\n## ")[1:])
    entries = {title.lower().replace(" ", "-"): body for title, _, body in parts}
    assert {symptom.value for symptom in Symptom} <= entries.keys()
    for kind in NoticeKind:
        events = Mock(**{"put_events.return_value": {"FailedEntryCount": 0}})
        AwsTelemetry(lambda events=events: events).notify(Notice("/a", kind, "ami-1", "Text."))
        [event] = events.put_events.call_args.kwargs["Entries"]
        anchor = re.search(r"troubleshooting\.md#([\w-]+)", json.loads(event["Detail"])["summary"])
        if kind in (NoticeKind.ROLLOUT_STARTED, NoticeKind.ROLLOUT_FINISHED):
            assert anchor is None
        else:
            assert f"`{kind.value}`" in entries[anchor[1]]
