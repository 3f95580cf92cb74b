"""No wait is silent for ever, and whatever is said of it has the cause and the command."""

from dataclasses import replace
from datetime import timedelta

import pytest

from freshfleet_cli.terminal import Terminal
from freshfleet_runtime.age.records import age_key
from freshfleet_runtime.channel import holds
from freshfleet_runtime.channel.spec import ChannelSpec, Policy, Source
from freshfleet_runtime.operations.watcher import watch_all
from freshfleet_runtime.rollout import commands
from freshfleet_runtime.rollout.records import Halt, Target
from freshfleet_runtime.shared.errors import FreshfleetError, Transient
from freshfleet_runtime.shared.reports import Report
from tests.operations.test_troubles import said
from tests.support.intercept import Intercepted
from tests.support.memory_fleet import GROUP
from tests.support.pipeline import DEV, FIT, PROD, VENDOR, Pipeline

DAY = 86400
OLDEST = "OldestImageAgeDays"


class Aging(Pipeline):
    """Its first image is 30 days old, and only prod has an objective, of 60 days."""

    def add_channel(self, spec):
        super().add_channel(replace(spec, max_age_seconds=60 * DAY) if spec.name == PROD else spec)

    def after(self, days):
        self.world.clock.sleep(days * DAY)
        self.run(2)
        watch_all(self.world, "watcher")

    def unrolled_hosts(self):
        self.group.desired = 3
        self.wait(2)


def pinned():
    line = Aging().add_rollout()
    holds.pin(line.world, PROD, "ann", "a launch")
    line.reach_dev()
    return line, "the channel and 3 hosts, because the channel is pinned by ann", "unpin /prod"


def frozen():
    line = Aging().add_rollout()
    line.reach_prod()
    holds.freeze(line.world, PROD, "ann", "sales", line.world.clock.now() + timedelta(days=99))
    return line, f"3 hosts of {GROUP}, because the channel is frozen", "unfreeze /prod"


def paused():
    line = Aging().add_rollout()
    commands.pause(line.world, PROD, "ann", "lunch")
    line.reach_prod()
    return line, "the rollout is paused by ann: lunch", "freshfleet resume /prod"


def halted():
    line = Aging().add_rollout()
    line.rolls, halt = False, Halt(Target(line.reach_prod(), ()), "hosts failed")
    line.world.ledger.save(replace(line.rollout, halt=halt))
    return line, "has halted: hosts failed", "freshfleet resume /prod"


def outside_the_window():
    line = Aging().add_rollout()
    line.rolls, new = False, line.reach_prod()
    report = Report(line.world.clock.now(), "window", "waits for the window Sun")
    line.world.ledger.save(replace(line.rollout, report=report))
    return line, "waits for the window", f"freshfleet expedite /prod {new}"


def protected():
    line = Aging().add_rollout()
    line.group.set_protection(GROUP, list(line.group.hosts), protected=True)
    line.reach_prod()
    return line, "scale-in protection is set on i-", "--no-protected-from-scale-in"


def rollout_not_running():
    line = Aging().add_rollout()
    line.rolls = False
    line.reach_prod()
    return line, "the rollout has not finished a run since", "freshfleet doctor /prod"


def unattested():
    line = Aging(attestations=("ci",))
    new = line.reach_dev()
    return line, "waits for the attestation ci", f"attest /prod {new} --check ci --passed"


def unapproved():
    line = Aging(approval=True)
    return line, "waits for approval", f"freshfleet approve /prod {line.reach_dev()}"


def only_watched():
    line = Aging().add_watch()
    line.reach_prod()
    return line, "has no rollout", f"start-instance-refresh --auto-scaling-group-name {GROUP}"


def neither_rolled_nor_watched():
    line = Aging()
    line.unrolled_hosts()
    line.reach_prod()
    return line, "has no rollout", "Add a FleetRollout"


def source_is_behind():
    return Aging(), "the source channel /dev has no newer image", "freshfleet status /dev"


@pytest.mark.parametrize(
    "situation",
    [
        *(pinned, frozen, paused, halted, outside_the_window, protected, rollout_not_running),
        *(unattested, unapproved, only_watched, neither_rolled_nor_watched, source_is_behind),
    ],
)
def test_each_wait_gets_a_warning_and_then_a_breach_and_status_agrees(situation, monkeypatch):
    line, cause, command = situation()
    monkeypatch.setattr(Terminal, "world", line.world)
    line.after(24)
    assert line.said("age-warning") == []
    line.after(2)
    line.after(2)
    assert line.said("age-breached") == [] and line.world.telemetry.latest[OLDEST] < 60
    line.after(3)
    line.after(1)
    [warning], [breach] = line.said("age-warning"), line.said("age-breached")
    assert line.world.telemetry.latest[OLDEST] == pytest.approx(62, abs=0.1)
    for text in (warning, breach, said("status", PROD, code=4), said("status", code=4)):
        assert cause in text and command in text and line.first in text
    assert f"{line.first} passed its max_image_age" in said("doctor", PROD, code=4)


@pytest.mark.parametrize(
    ("source", "policy", "cause"),
    [
        ("parameter", None, "has no updater"),
        ("parameter", Policy(), "the vendor has published no newer image"),
        ("image", None, "source is that one image"),
    ],
)
def test_a_first_channel_says_why_it_has_nothing_newer(source, policy, cause):
    line = Pipeline()
    ref = VENDOR if source == "parameter" else line.first
    spec = ChannelSpec(DEV, Source(source, ref), FIT, policy=policy, silence_seconds=DAY)
    line.add_channel(replace(spec, max_age_seconds=20 * DAY))
    assert line.world.telemetry.latest[OLDEST] == 30
    line.update()
    watch_all(line.world, "watcher")
    [breach] = line.said("age-breached")
    assert cause in breach


def test_a_warning_fails_no_script_and_clearing_the_wait_clears_the_alarm(monkeypatch):
    line, *_ = paused()
    monkeypatch.setattr(Terminal, "world", line.world)
    line.after(27)
    assert "will pass the max_image_age" in said("status", PROD)
    commands.resume(line.world, PROD)
    line.run(60)
    line.after(0)
    assert line.world.telemetry.latest[OLDEST] == pytest.approx(27, abs=0.1)
    assert "max_image_age" not in said("status", PROD)


@pytest.mark.parametrize(("seen_by", "days"), [("watcher", 70), ("rollout", 70), ("nothing", 40)])
def test_a_deregistered_image_goes_on_aging(seen_by, days):
    line = Aging().add_rollout() if seen_by == "rollout" else Aging()
    line.unrolled_hosts()
    line.rolls = False
    if seen_by == "watcher":
        line.after(0)
    line.reach_prod()
    line.world.change_image(line.first, {"state": "deregistered"})
    line.world.clock.sleep(39 * DAY)
    line.reach_prod()
    line.after(1)
    assert line.world.telemetry.latest[OLDEST] == pytest.approx(days, abs=0.1)


def test_a_private_copy_is_as_old_as_its_original():
    line = Pipeline()
    spec = ChannelSpec("/copy", Source("parameter", VENDOR), FIT, private_copy=True)
    line.add_channel(replace(spec, max_age_seconds=20 * DAY))
    [copy] = line.world.images.copies.values()
    line.world.change_image(copy, {"state": "available"})
    watch_all(line.world, "watcher")
    assert (line.value("/copy"), line.world.telemetry.latest[OLDEST]) == (copy, 30)


def test_a_healthy_fleet_of_a_monthly_vendor_hears_nothing():
    line = Aging().add_rollout()
    for _ in range(3):
        line.reach_prod(days_old=10)
        line.run(60)
        line.after(35)
    assert line.said("age-warning") == line.said("age-breached") == []


def test_channels_share_one_listing_and_most_passes_make_none():
    line, calls = Aging(), []
    for name in "abc":
        line.add_channel(ChannelSpec(name, Source("parameter", VENDOR), FIT, max_age_seconds=DAY))
    for _ in range(5):
        watch_all(Intercepted(line.world, calls.append), "watcher")
        line.wait(2)
    assert calls.count("inventory.hosts") == 1


def test_a_failed_listing_is_made_once_and_gives_no_reading_so_the_alarm_fires():
    line, calls = Aging(), []
    line.add_channel(ChannelSpec("a", Source("parameter", VENDOR), FIT, max_age_seconds=DAY))
    del line.world.telemetry.latest[OLDEST]

    def throttled(channels):
        calls.append(channels)
        raise Transient("throttled")

    line.world.inventory.hosts = throttled
    with pytest.raises(FreshfleetError, match="throttled"):
        watch_all(line.world, "watcher")
    assert len(calls) == 1 and OLDEST not in line.world.telemetry.latest


def test_a_notice_that_could_not_be_sent_is_sent_by_the_next_pass():
    line = Aging()
    line.world.clock.sleep(40 * DAY)

    def refuse(call):
        if call == "telemetry.notify":
            raise Transient("throttled")

    with pytest.raises(FreshfleetError):
        watch_all(Intercepted(line.world, refuse), "watcher")
    watch_all(line.world, "watcher")
    assert len(line.said("age-breached")) == 1
    assert line.world.ledger.get(None, age_key(PROD)).notices == ()
