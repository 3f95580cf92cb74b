"""`status` and `doctor` answer the next question, in any terminal."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from freshfleet_cli.app import app
from freshfleet_cli.terminal import Terminal
from freshfleet_runtime.channel import holds
from freshfleet_runtime.channel.rollback import roll_back
from freshfleet_runtime.channel.spec import Source
from freshfleet_runtime.chunks.format import split
from freshfleet_runtime.operations.commands import put_image
from freshfleet_runtime.packer.records import BuildResult
from freshfleet_runtime.packer.spec import build_key
from freshfleet_runtime.runners.records import Control
from freshfleet_runtime.runners.spec import RunnersSpec
from freshfleet_runtime.shared.codec import encode
from freshfleet_runtime.shared.errors import Denied
from freshfleet_runtime.shared.names import GROUP_TAG, TAG_RUNNERS
from tests.channel.test_copying import finish_copy
from tests.support.memory_fleet import CLUSTER, GROUP
from tests.support.pipeline import PROD, Pipeline
from tests.support.rig import memory_rig

HOSTILE = "\x1b[2J\x1b]0;title\x07日本語\u202e" + "long-name-" * 12


@pytest.fixture
def rig(monkeypatch):
    made = memory_rig()
    monkeypatch.setattr(Terminal, "world", made.world)
    return made


@pytest.fixture
def line(monkeypatch):
    made = Pipeline().add_rollout()
    made.run(10)
    made.watch()
    monkeypatch.setattr(Terminal, "world", made.world)
    return made


def said(*arguments, code=0, charset="utf-8"):
    result = CliRunner(charset=charset).invoke(app, arguments, env={"COLUMNS": "80"})
    assert result.exit_code == code, result.output
    assert all(row.isprintable() and len(row) <= 80 for row in result.output.split("\n"))
    return " ".join(result.output.split())


def test_stale_hosts_are_named_and_only_a_warning(line):
    host = next(iter(line.group.hosts))
    line.give_image(host, other := line.release())
    assert f"{host} runs {other}" in said("status", PROD)
    assert f"State has stale hosts Stale {host}" in said("status")
    assert f"warning: it has 1 host on another image: {host}" in said("doctor", PROD)


def test_a_parameter_that_outlives_its_channel_is_not_called_healthy(rig):
    rig.publish(9)
    rig.deploy(min_age_days=3)
    rig.update()
    rig.watch()
    rig.world.inventory.groups["outsider"] = rig.name
    rig.destroy()
    for command in (["status"], ["status", rig.name], ["doctor", rig.name], ["check", rig.name]):
        assert "its AmiChannel was removed" in said(*command, code=4)

    rig.deploy(min_age_days=3)
    assert "removed" not in said("status", rig.name)

    rig.destroy()
    rig.deregister(rig.value)
    assert "rolls it back; its image" in said("status", rig.name, code=4)


def test_status_does_not_say_that_an_image_waits_once_the_channel_has_taken_it(rig):
    rig.publish(9)
    rig.deploy(min_age_days=3)
    young = rig.publish(1)
    rig.update()
    assert "younger than min_age" in said("status")

    rig.world.clock.sleep(60)
    put_image(rig.world, rig.name, young, "ops", "a fix")
    assert "min_age" not in said("status") + said("status", rig.name)
    rig.update()
    assert "min_age" not in said("status", rig.name)


def test_status_does_not_call_an_image_eligible_once_it_is_rolled_back(rig):
    rig.publish(9)
    rig.deploy(min_age_days=3)
    bad = rig.publish(5)
    rig.update()
    assert "is the newest eligible image" in said("status", rig.name)

    rig.world.clock.sleep(60)
    roll_back(rig.world, rig.name, [bad], "ops", "a fault")
    assert "eligible" not in said("status", rig.name)


def test_status_does_not_say_that_an_image_waits_once_the_channel_has_healed_onto_it(rig):
    first = rig.publish(9)
    rig.deploy(min_age_days=3)
    young = rig.publish(1)
    rig.update()

    rig.world.clock.sleep(60)
    rig.deregister(first)
    assert rig.watch().image == young
    assert "min_age" not in said("status")


def test_status_names_an_image_that_waits_behind_a_young_one_that_the_channel_holds(rig):
    rig.publish(9)
    rig.deploy(min_age_days=3)
    put_image(rig.world, rig.name, rig.publish(2), "ops", "a fix")
    rig.update()
    newer = rig.publish(1)
    rig.update()
    assert f"{newer} is younger than min_age" in said("status")


def test_status_does_not_say_that_a_finished_copy_is_under_way(rig):
    original = rig.publish(9)
    rig.deploy(min_age_days=3, private_copy=True)
    rig.update()
    assert "is being copied" in said("status")

    rig.world.clock.sleep(60)
    finish_copy(rig, original)
    rig.watch()
    assert "is being copied" not in said("status")


def test_a_host_that_fails_a_rollouts_check_is_named_and_one_that_is_booting_is_not(line):
    host = next(iter(line.group.hosts))
    line.fleet.duds.add(host)
    line.group.desired += 1
    line.run(1)
    assert list(line.rollout.unhealthy) == [host]
    assert f"Unhealthy {host} " in said("status", PROD)
    assert f"--instance-id {host}" in said("doctor", PROD, code=4).replace("\\ ", "")


def test_a_host_that_its_watch_has_missed_is_named(line):
    line.world.ledger.remove(line.rollout.key)
    line.rolls, late = False, next(iter(line.group.hosts))
    line.add_watch(3, timeout_seconds=240, replace=False)
    line.fleet.duds.add(late)
    line.group.desired += 1
    line.wait(1)
    line.check_hosts()
    assert f"Unhealthy {late} did not join {CLUSTER}" in said("status", PROD)
    assert [*line.group.hosts][-1] not in said("doctor", PROD, code=4)


@pytest.mark.parametrize("kind", ["rollout", "host watch"])
def test_a_halt_is_shown_by_each_command_even_when_no_host_is_left(monkeypatch, kind):
    line = Pipeline().add_rollout(notify_only=True) if kind == "rollout" else Pipeline().add_watch()
    monkeypatch.setattr(Terminal, "world", line.world)
    line.run(40)
    assert "halted" not in said("status")
    line.reach_prod(boots=False)
    if kind == "host watch":
        holds.pin(line.world, PROD, "someone", "a freeze")
        line.group.scale(6)
    line.run(60)
    for hosts in (line.fleet.running, lambda _channels: []):
        line.world.inventory.hosts = hosts
        for command in (["status"], ["status", PROD], ["doctor", PROD]):
            assert f"the {kind} of {GROUP} has stopped: " in said(*command, code=4)
        assert f"{GROUP}: halted" in said("status", code=4)


def test_a_region_whose_groups_cannot_be_listed_says_so(line):
    def denied(_channels):
        raise Denied("DescribeAutoScalingGroups was denied")

    line.world.inventory.following_groups = denied
    assert "Unread the rollouts: DescribeAutoScalingGroups" in said("status")


def test_a_failed_build_is_shown_with_its_cause(line):
    state = line.state()
    spec = replace(state.spec, source=Source("build", "Bake/amd64"))
    line.world.ledger.save_channel(replace(state, spec=spec))
    failed = BuildResult("Bake", "Bake:1", "https://log", "build", f"{HOSTILE} exited with 100")
    line.world.new_ledger().put(build_key("Bake"), SimpleNamespace(last=failed))
    for charset in ("utf-8", "cp1252"):
        assert "exited with 100" in said("status", PROD, charset=charset)
        assert "its build failed" in said("status", charset=charset)
        assert "exited with 100" in said("doctor", PROD, code=4, charset=charset)


def test_a_runner_scope_that_cannot_be_listed_is_shown(line):
    table = line.world.new_ledger()
    table.save(Control(unlisted={"orgs/acme": "GitHub answered 403."}))
    spec = RunnersSpec("/runners", "", "1", "", "", table.name, 60, 60, 60)
    pointer, chunks = split(encode(spec), "Standard")
    values = {"/runners": str(pointer), **dict(zip(pointer.names("/runners"), chunks, strict=True))}
    line.world.chunks = SimpleNamespace(values=lambda names: {n: values[n] for n in names})
    line.fleet.instances.start(line.first, {GROUP_TAG: GROUP, TAG_RUNNERS: "/runners"})
    assert "orgs/acme cannot be listed: GitHub answered 403" in said("status", PROD)
    assert "orgs/acme cannot be listed" in said("doctor", PROD, code=4)


def test_what_a_narrow_grant_does_not_reach_is_said_and_fails_nothing(line):
    def denied(*_):
        raise Denied("DescribeAutoScalingGroups was denied")

    line.world.groups = SimpleNamespace(get=denied)
    assert "Not read the groups" in said("status", PROD)
    assert "warning: could not read the groups" in said("doctor", PROD)


@pytest.mark.parametrize("charset", ["utf-8", "cp1252"])
def test_an_images_name_is_only_text_in_each_command(line, charset):
    line.release(name=HOSTILE, days_old=1)
    assert "long-name" in said("check", "/dev", charset=charset)
    assert "long-name" in said("diff", "/dev", charset=charset)
    line.update()
    for command in ("status", "history"):
        assert "long-name" in said(command, "/dev", charset=charset)
