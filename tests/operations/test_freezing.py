"""A freeze stops routine change, lets repairs through, and ends by itself."""

import json
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
import typer
from typer.testing import CliRunner

from freshfleet_cli.app import app
from freshfleet_cli.freeze_commands import end_of_freeze
from freshfleet_cli.terminal import Terminal
from freshfleet_runtime.channel import deploy as channel_deploy
from freshfleet_runtime.channel import holds
from freshfleet_runtime.channel.expediting import expedite
from freshfleet_runtime.channel.records import Change, ChannelState, hold_on
from freshfleet_runtime.channel.rollback import roll_back
from freshfleet_runtime.channel.spec import DeclaredFreeze, Policy, Source
from freshfleet_runtime.operations.commands import put_image
from freshfleet_runtime.rollout.records import RolloutState
from freshfleet_runtime.shared.codec import decode
from freshfleet_runtime.shared.errors import FreshfleetError
from freshfleet_runtime.shared.reports import minute
from tests.shared.test_stored_formats import LINES
from tests.support.docs import command as documented
from tests.support.pipeline import DEV, PROD, Pipeline, full_group
from tests.support.rig import memory_rig

NOW = datetime(2027, 11, 24, 12, tzinfo=timezone.utc)
HOUR = timedelta(hours=1)


def freeze(world, name=PROD, hours=24):
    holds.freeze(world, name, "ops", "a sale", world.clock.now() + hours * HOUR)


def declared(world, start, end, reason="a sale"):
    now = world.clock.now()
    return DeclaredFreeze(now + start * HOUR, now + end * HOUR, reason)


def redeploy(line, name, **changes):
    old = line.resources[name]
    line.resources[name] = replace(old, spec=replace(old.spec, **changes))
    line.deploy(channel_deploy.apply, name, line.resources[name], old)


# Channels


def test_the_updater_and_the_promotion_wait_until_it_ends_by_itself():
    line = Pipeline()
    freeze(line.world, DEV, hours=1)
    freeze(line.world, PROD, hours=2)
    new = line.release()
    assert (line.update().reason, line.value(DEV)) == ("frozen", line.first)
    line.world.clock.sleep(3600)
    assert line.update().image == new
    assert [list(candidate.held) for candidate in line.promote().candidates] == [["frozen"]]
    line.world.clock.sleep(3600)
    assert line.promote().image == new


def test_a_build_waits(monkeypatch):
    rig = memory_rig()
    built = [rig.publish(9, listed=False)]
    monkeypatch.setattr(
        "freshfleet_runtime.channel.candidates.built",
        lambda world, source: world.images.describe(built).values(),
    )
    rig.deploy(Source("build", "Bake/amd64"))
    freeze(rig.world, rig.name)
    built.append(rig.publish(listed=False))
    assert (rig.watch().reason, rig.value) == ("frozen", built[0])
    rig.wait(days=1)
    assert rig.watch().image == built[1]


@pytest.mark.parametrize("self_heal", [True, False])
def test_a_frozen_channel_heals(self_heal):
    rig = memory_rig()
    gone = rig.publish(9)
    rig.deploy(self_heal=self_heal)
    freeze(rig.world, rig.name)
    new = rig.publish(1)
    rig.deregister(gone)
    assert rig.update().image == new


def test_a_frozen_promotion_replaces_an_image_that_is_gone():
    line = Pipeline()
    freeze(line.world)
    new = line.reach_dev()
    line.world.change_image(line.first, {"state": "deregistered"})
    assert line.promote().image == new


def test_a_frozen_channel_follows_its_source_back():
    line = Pipeline()
    bad = line.reach_prod()
    freeze(line.world, DEV)
    freeze(line.world, PROD)
    roll_back(line.world, DEV, [bad], "ops", "it leaks")
    assert line.promote().image == line.first


def test_a_deploy_skips_its_refresh_and_may_not_change_the_source():
    rig = memory_rig()
    first = rig.publish(9)
    rig.deploy(refresh="1")
    freeze(rig.world, rig.name)
    new = rig.publish(1)
    rig.deploy(refresh="2")
    for options in ({}, {"name": "/renamed"}):
        with pytest.raises(FreshfleetError, match=f"a sale.*freshfleet unfreeze {rig.name}"):
            rig.deploy(new, **options)
    assert rig.value == first
    rig.deregister(first)
    rig.deploy(new)
    assert rig.value == new


def test_it_outlasts_a_destroy():
    rig = memory_rig()
    first = rig.publish(9)
    rig.deploy(refresh="1")
    freeze(rig.world, rig.name)
    rig.publish(1)
    rig.destroy()
    later = rig.redeployed()
    later.deploy(refresh="2")
    assert (later.value, later.update().reason) == (first, "frozen")


def test_a_declared_freeze_begins_and_ends_with_no_deploy_and_lets_a_channel_be_seeded():
    rig = memory_rig()
    first = rig.publish(9)
    rig.deploy(freezes=(declared(rig.world, -1, 1), declared(rig.world, 2, 3)))
    assert rig.value == first
    reasons = []
    for _ in range(4):
        rig.publish()
        reasons.append(rig.update().reason)
        rig.wait(3600)
    assert reasons == ["frozen", "newer", "frozen", "newer"]


@pytest.mark.parametrize(
    ("kind", "field", "stopped"),
    [(ChannelState, "pin", Change.REPAIR), (RolloutState, "pause", Change.RECOVERY)],
)
def test_a_hold_of_an_earlier_release_still_stops_what_it_did(kind, field, stopped):
    stored = [x["data"] for x in LINES if x["kind"] == kind.__name__ and field in x["data"]]
    opened = [getattr(decode(kind, data), field) for data in stored]
    assert opened
    assert all(hold_on([hold], stopped, NOW) for hold in opened)


# Hosts


@pytest.mark.parametrize("minutes", [0, 1, 3, 7, 9, 13])
def test_a_wave_under_way_finishes_and_the_rest_wait(minutes):
    line = full_group()
    new = line.reach_prod()
    line.run(minutes)
    on_their_way = max(line.group.desired - len(line.group.hosts), 0)
    launched = line.group.launched + on_their_way
    freeze(line.world, hours=1)
    assert line.run(55)[-1] == "frozen"
    assert (line.group.launched, line.ended.total()) == (launched, launched)
    assert (line.sizes, line.guards, line.said("rollout-blocked")) == ((12, 12, 12), set(), [])
    line.run(60)
    assert line.group.images == {new}


def test_a_scale_out_on_a_broken_image_is_judged_and_recovers():
    line = full_group(6)
    old = set(line.group.hosts)
    bad = line.reach_prod(boots=False)
    freeze(line.world)
    assert line.run(5) == ["frozen"]
    line.group.maximum = line.group.desired = 12
    line.run(60)
    assert (line.group.images, [*line.state().quarantine]) == ({line.first}, [bad])
    assert (line.sizes, old <= line.group.hosts.keys()) == ((12, 12, 12), True)


def test_hosts_leave_an_image_that_is_rolled_back():
    line = full_group(4)
    bad = line.reach_prod()
    line.run_until(lambda: line.rollout.good == bad)
    freeze(line.world)
    roll_back(line.world, PROD, [bad], "ops", "it leaks")
    line.run(50)
    assert line.group.images == {line.first}


def test_only_the_hosts_on_a_denied_image_are_replaced():
    line = full_group()
    bad, fixed = line.reach_dev(days_old=2), line.reach_dev()
    hosts = sorted(line.group.hosts, reverse=True)  # A routine rollout takes the first three last.
    for host in hosts[:3]:
        line.give_image(host, bad)
    redeploy(line, PROD, policy=Policy(deny=(bad,)))
    freeze(line.world)
    put_image(line.world, PROD, fixed, "ops", "a fix")
    assert line.run(60)[-1] == "frozen"
    assert (line.group.images, line.guards) == ({line.first, fixed}, set())
    assert (line.sizes, set(hosts[3:]) <= line.group.hosts.keys()) == ((12, 12, 12), True)


# The commands


@pytest.fixture
def line(monkeypatch):
    made = Pipeline()
    monkeypatch.setattr(Terminal, "world", made.world)
    monkeypatch.setattr(Terminal, "region", "eu-west-1")
    monkeypatch.setattr(Terminal, "actor", "ops")
    return made


def run(command, code=0):
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == code, result.output
    return result


def frozen(line):
    return [name for name in (DEV, PROD) if line.state(name).freeze_at(line.world.clock.now())]


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("90m", 1.5),
        ("1d12h", 36),
        ("1.5 Days", 36),
        ("2w", 336),
        ("P1DT12H", 36),
        ("PT30M", 0.5),
        ("2027-11-25", 12),
        ("2027-11-25-05:00", 17),
        ("2027-11-24T14:00", 2),
        (" 2027-11-24t14:00z ", 2),
        ("2027-11-24 14:00 UTC", 2),
        ("2027-11-24T09:00-05:00", 2),
    ],
)
def test_times_and_durations(text, hours):
    until = end_of_freeze(text, NOW)
    assert (until, until.utcoffset()) == (NOW + hours * HOUR, timedelta(0))


@pytest.mark.parametrize(
    "text", ["", "5", "1M", "P1M", "P", "-2d", "monday", "2027-02-30", "9999999d", "9" * 400 + "d"]
)
def test_what_is_no_time_is_refused(text):
    with pytest.raises(typer.BadParameter, match="neither"):
        end_of_freeze(text, NOW)


@pytest.mark.parametrize("text", ["0d", "2027-11-24", "2027-11-24T13:00+02:00"])
def test_the_past_is_refused(text):
    with pytest.raises(typer.BadParameter, match=r"not in the future.*UTC"):
        end_of_freeze(text, NOW)


@pytest.mark.parametrize(
    "command",
    [
        "freeze --until 1d --yes",
        "freeze /dev --all --until 1d --yes",
        "freeze --all --yes",
        "freeze --all --until 2001-01-01 --yes",
        "freeze --all --until 1d",
        "unfreeze --yes",
    ],
)
def test_wrong_usage_changes_nothing(line, command):
    run(command, code=2)
    assert frozen(line) == []


def test_the_guides_command_freezes_every_channel_for_five_days(line):
    result = CliRunner().invoke(app, [*documented("freezes.md", "freeze", {}), "--yes"])
    assert (result.exit_code, frozen(line)) == (0, [DEV, PROD])
    line.world.clock.sleep(5 * 86400)
    assert frozen(line) == []


def test_status_shows_a_freeze_until_it_is_over(line):
    until = minute(line.world.clock.now() + 2 * HOUR)
    run("freeze --all --until 2h --reason sale --yes")
    assert run("status").stdout.count(f"frozen until {until} by ops: sale") == 2
    assert f"until {until} by ops: sale" in run("status /prod").stdout
    assert json.loads(run("status /prod --json").stdout)["freeze"]["actor"] == "ops"
    line.world.clock.sleep(7200)
    assert "sale" not in run("status").stdout


@pytest.mark.parametrize(("hold", "word"), [("freeze --until 1d", "frozen"), ("pin", "pinned")])
def test_check_names_the_image_that_a_hold_keeps_out(line, hold, word):
    def check(name):
        return " ".join(run(f"check {name}").stdout.split())

    in_dev = line.reach_dev()
    run(f"{hold} /dev --yes")
    run(f"{hold} /prod --yes")
    assert "waits" not in check(DEV)
    released = line.release()
    assert f"{released} waits, since the channel is {word}" in check(DEV)
    assert f"{in_dev} waits, since the channel is {word}" in check(PROD)
    assert (line.value(DEV), line.value(PROD)) == (in_dev, line.first)


def test_check_says_that_an_urgent_fix_will_pass_a_freeze(line):
    run("freeze --all --until 1d --yes")
    fix = line.release()
    expedite(line.world, DEV, line.world.images.all[fix], "ops", "a hole")
    assert json.loads(run("check /prod --json").stdout)["would_move_to"] == fix
    assert line.value(PROD) == line.first


def test_status_does_not_say_frozen_twice_in_a_row(line):
    run("freeze /dev --until 1d --yes")
    line.update()
    assert "Updater      frozen until" in run("status /dev").stdout


@pytest.mark.parametrize(
    ("hold", "end", "word"),
    [("freeze --until 1d", "unfreeze", "frozen"), ("pin", "unpin", "pinned")],
)
def test_status_drops_the_updaters_report_of_a_hold_that_has_ended(line, hold, end, word):
    run(f"{hold} /dev --yes")
    line.update()
    assert f"Updater      {word}" in run("status /dev").stdout
    run(f"{end} /dev --yes")
    assert word not in run("status /dev").stdout
    line.update()
    assert "Updater      current" in run("status /dev").stdout


def test_the_list_of_channels_shows_a_freeze_beside_a_pin_or_a_problem(line):
    run("pin /dev --reason debugging --yes")
    run("freeze /dev --until 1d --yes")
    assert "pinned: debugging; frozen until" in run("status").stdout
    run(f"quarantine /dev {line.first} --yes")
    assert "is quarantined; frozen until" in run("status", code=4).stdout


def test_status_drops_the_updaters_report_of_an_earlier_freeze(line):
    run("freeze /dev --until 14d --reason first --yes")
    line.update()
    run("unfreeze /dev --yes")
    run("freeze /dev --until 2h --reason second --yes")
    assert "first" not in run("status /dev").stdout


def test_a_second_freeze_lengthens_and_never_shortens(line):
    end = line.world.clock.now() + 48 * HOUR
    run("freeze /prod --until 1d --yes")
    run("freeze /prod --until 2d --yes")
    assert "/prod stays frozen until" in run("freeze --all --until 1h --yes").stdout
    assert (line.state().freeze.until, frozen(line)) == (end, [DEV, PROD])


def test_each_command_goes_on_past_a_channel_that_fails(line):
    line.world.publish_parameter("/broken", line.first)
    line.world.parameters.tagged["/broken"] = line.world.parameters.tagged[DEV]
    result = run("freeze --all --until 1d --yes", code=1)
    assert result.stdout.endswith("It failed for 1 of 3: /broken\n")
    assert ("/broken is not a channel" in result.stderr, frozen(line)) == (True, [DEV, PROD])
    answer = json.loads(run("unfreeze /typo /dev /prod --yes --json", code=5).stdout)
    assert (answer["failed"], len(answer["channels"]), frozen(line)) == (["/typo"], 3, [])


def test_unfreeze_ends_the_declared_freeze_that_has_begun_and_no_other(line):
    freezes = declared(line.world, -1, 1, "now"), declared(line.world, 2, 3, "later")
    redeploy(line, PROD, freezes=freezes)
    assert f"Will freeze  {freezes[1]}" in run("status /prod").stdout
    run("freeze /prod --until 1d --yes")
    text = run("unfreeze /prod --yes").stdout
    assert ("(now) is ended" in text, "(later) will still begin" in text) == (True, True)
    redeploy(line, PROD, self_heal=False)
    assert frozen(line) == []
    line.world.clock.sleep(2 * 3600)
    assert frozen(line) == [PROD]


def test_a_forced_move_says_that_the_hosts_stay(line):
    new = line.reach_dev()
    run("freeze /prod --until 1d --yes")
    assert "Running hosts stay" in run(f"promote /prod {new} --force --yes").stdout
    assert line.value() == new
