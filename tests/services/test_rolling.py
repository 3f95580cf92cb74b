from dataclasses import replace

import pytest

from freshfleet_runtime.core.errors import FreshfleetError
from freshfleet_runtime.core.rollout import Pace, RolloutState
from freshfleet_runtime.core.window import DAYS, Window
from freshfleet_runtime.services import holds
from freshfleet_runtime.services.operations import resume
from freshfleet_runtime.services.rollback import roll_back
from tests.support.memory_fleet import GROUP
from tests.support.pipeline import PROD, ROLLOUT, Pipeline


@pytest.fixture
def line():
    return Pipeline().add_rollout()


def refreshes(line):
    return [refresh.status for refresh in reversed(line.group.history)]


def halted(line):
    return line.roll().reason == "halted" and line.world.telemetry.latest["RolloutHalted"] == 1


def test_a_new_image_replaces_every_host_once(line):
    assert line.run(5) == ["current"]
    new = line.reach_prod()
    assert line.run(60) == ["refreshing", "baking", "current"]
    assert (line.group.images, refreshes(line)) == ({new}, ["Successful"])
    assert line.notices == ["rollout-started", "rollout-finished"]


def test_a_new_template_version_replaces_every_host(line):
    line.fleet.instances.version = 2
    line.run(60)
    assert (set(line.group.hosts.values()), refreshes(line)) == ({"lt:2"}, ["Successful"])


@pytest.mark.parametrize("traits", [{"sick": True}, {"boots": False}], ids=str)
def test_a_bad_image_is_rolled_back_and_stays_out(line, traits):
    bad = line.reach_prod(**traits)
    line.run(120)
    assert line.moves()[1:] == [("promote", bad), ("rollback", line.first)]
    assert (line.group.images, refreshes(line)) == ({line.first}, ["Cancelled", "Successful"])
    assert "rollout-failed" in line.notices
    good = line.reach_prod()
    line.run(60)
    assert line.group.images == {good}


def test_a_host_that_never_joins_displaces_none(line):
    old = set(line.group.hosts)
    line.reach_prod(boots=False)
    while line.roll().reason == "refreshing":
        assert old <= set(line.group.hosts)
        line.wait(1)
    assert line.value() == line.first


def test_a_host_that_loses_its_agent_fails_the_rollout_and_a_blip_does_not(line):
    bad = line.reach_prod()
    line.run(3)
    *_, new = line.group.hosts
    for minutes, image in ((2, bad), (7, line.first)):
        line.fleet.ecs.disconnected = {new}
        line.run(minutes)
        line.fleet.ecs.disconnected = set()
        line.run(1)
        assert line.value() == image


def test_an_alarm_in_the_bake_blames_the_image_and_one_after_it_does_not(line):
    baked = line.reach_prod()
    line.run(60)
    line.world.alarms.forced = True
    assert line.run(5) == ["current"]
    line.world.alarms.forced = False
    baking = line.reach_prod()
    while "baking" not in line.run(1):
        pass
    line.world.change_image(baking, {"sick": True})
    line.run(60)
    assert (line.group.images, set(line.state().quarantine)) == ({baked}, {baking})


def test_when_the_recovery_fails_too_it_stops_and_never_loops(line):
    line.reach_prod()
    line.run(3)
    line.world.alarms.forced = True
    line.run(600)
    assert halted(line)
    assert refreshes(line) == ["Cancelled", "Successful"]
    assert (line.value(), line.notices.count("rollout-halted")) == (line.first, 1)
    line.world.alarms.forced = False
    assert line.run(1) == ["current"]


def test_a_bad_template_halts_and_blames_no_image(line):
    line.fleet.instances.version = 2
    line.run(3)
    line.world.alarms.forced = True
    line.run(3)
    line.world.alarms.forced = False
    line.run(60)
    assert halted(line)
    assert (line.state().quarantine, refreshes(line)) == ({}, ["Cancelled"])
    assert resume(line.world, PROD) == [GROUP]
    assert line.run(60)[-1] == "current"


def test_an_alarm_before_any_new_host_blames_no_image(line):
    new = line.reach_prod()
    line.roll()
    line.world.clock.sleep(1)
    line.world.alarms.set("errors", True)
    line.roll()
    line.run(5)
    assert (line.value(), line.state().quarantine, halted(line)) == (new, {}, True)


@pytest.mark.parametrize("why", ["notify_only", "pinned", "self-managed"])
def test_it_stops_and_leaves_the_channel_alone(why):
    line = Pipeline().add_rollout(notify_only=why == "notify_only", owned=why != "self-managed")
    bad = line.reach_prod(sick=True)
    if why == "pinned":
        holds.pin(line.world, PROD, "someone", "freeze")
    line.run(60)
    assert (line.value(), refreshes(line), halted(line)) == (bad, ["Cancelled"], True)
    assert line.notices[-1] == "rollout-halted"


def test_the_channel_moving_mid_refresh_ends_on_the_later_image(line):
    line.reach_prod()
    line.run(6)
    later = line.reach_prod()
    line.run(60)
    assert (line.group.images, refreshes(line)) == ({later}, ["Cancelled", "Successful"])
    assert not line.state().quarantine


def test_someone_elses_refresh_is_left_to_finish(line):
    line.group.start_refresh(GROUP, Pace(600, 10))
    line.run(2)
    new = line.reach_prod()
    assert line.run(90)[0] == "other-refresh"
    assert (line.group.images, refreshes(line)) == ({new}, ["Successful", "Successful"])


def test_a_refresh_that_a_person_cancels_is_not_started_again(line):
    new = line.reach_prod()
    line.run(3)
    line.group.cancel_refresh(GROUP)
    line.run(60)
    assert (line.value(), refreshes(line), halted(line)) == (new, ["Cancelled"], True)


def test_a_group_at_zero_proves_nothing_and_is_watched_when_it_grows():
    line = Pipeline().add_rollout(hosts=0)
    bad = line.reach_prod(sick=True)
    assert (line.run(60), refreshes(line)) == (["empty"], [])
    line.group.desired = 2
    line.run(60)
    assert (line.group.images, set(line.state().quarantine)) == ({line.first}, {bad})


def test_an_alarm_that_was_already_firing_delays_and_blames_nothing(line):
    line.world.alarms.forced = True
    line.run(1)
    new = line.reach_prod()
    assert (line.run(30), line.notices) == (["alarm-firing"], ["rollout-blocked"])
    line.world.alarms.forced = False
    line.run(60)
    assert line.group.images == {new}


def test_a_window_delays_a_rollout_but_not_a_rollback():
    line = Pipeline().add_rollout(window=Window(DAYS, "01:00", "01:05", "UTC"))
    bad = line.reach_prod()
    assert line.run(50) == ["window"]
    line.run(60)
    assert line.group.images == {bad}
    line.world.alarms.forced = True
    roll_back(line.world, PROD, [bad], "someone", "slow")
    line.run(20)
    assert line.group.images == {line.first}


def test_a_group_waits_for_the_one_before_it():
    line = Pipeline().add_rollout(after=("first",))
    new = line.reach_prod()
    assert line.run(5) == ["ordered"]
    ahead = RolloutState(replace(ROLLOUT, group="first"), "", good=line.first, report=line.roll())
    ahead = line.world.ledger.save(ahead)
    assert line.run(5) == ["ordered"]
    line.world.ledger.save(replace(ahead, good=new))
    assert line.run(1) == ["refreshing"]


def test_a_group_that_does_not_follow_the_channel_is_not_refreshed(line):
    line.reach_prod()
    line.fleet.instances.channel = "/other"
    with pytest.raises(FreshfleetError, match="does not launch from"):
        line.roll()
    assert not refreshes(line)


def test_an_image_whose_key_the_group_cannot_use_is_rolled_back(line):
    bad = line.reach_prod(launch_error="Client.InvalidKMSKey.InvalidState")
    line.run(30)
    assert (line.value(), set(line.state().quarantine)) == (line.first, {bad})


def test_failed_launches_of_one_image_do_not_blame_the_next(line):
    line.group.desired = 0
    line.reach_prod(launch_error="Client.InvalidKMSKey.InvalidState")
    line.run(2)
    line.group.desired = 1
    line.wait(2)
    line.group.desired = 0
    good = line.reach_prod()
    line.run(5)
    line.group.desired = 1
    line.run(30)
    assert (line.group.images, good in line.state().quarantine) == ({good}, False)


def test_failed_launches_of_the_next_image_do_not_blame_the_one_that_bakes(line):
    good = line.reach_prod()
    assert any("baking" in line.run(1) for _ in range(60))
    bad = line.reach_prod(launch_error="Client.InvalidKMSKey.InvalidState")
    line.group.desired += 1
    line.run(60)
    assert (line.group.images, set(line.state().quarantine)) == ({good}, {bad})


def test_no_capacity_halfway_halts_and_blames_no_image(line):
    new = line.reach_prod()
    line.run(3)
    line.world.change_image(new, {"launch_error": "We do not have sufficient m7i.large capacity"})
    line.run(30)
    assert (line.value(), line.state().quarantine, halted(line)) == (new, {}, True)


def test_hosts_that_keep_crashing_are_never_taken_for_healthy():
    line = Pipeline().add_rollout(hosts=0)
    bad = line.reach_prod()
    line.group.desired = 1
    for _ in range(20):
        line.run(2)
        if line.value() == bad:
            line.group.end(*line.group.hosts)
            line.fleet.tick()
    assert (line.value(), set(line.state().quarantine)) == (line.first, {bad})


def test_a_cancellation_that_does_not_end_raises_the_alarm(line):
    line.reach_prod(sick=True)
    line.run(3)
    line.world.clock.sleep(31 * 60)
    assert (line.roll().reason, line.world.telemetry.latest["RolloutHalted"]) == ("cancelling", 1)
