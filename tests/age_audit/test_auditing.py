"""What passes record on the in-memory model, as the real command reports it."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from freshfleet_runtime.aws.ledger import ledger_item
from freshfleet_runtime.channel import holds
from freshfleet_runtime.channel.expediting import expedite
from freshfleet_runtime.ecs import reconciler as ecs_reconciler
from freshfleet_runtime.rollout import deploy
from freshfleet_runtime.shared.errors import Transient
from tests.age_audit.conftest import TABLE
from tests.support.intercept import Intercepted, Killed, killed_at, once_before
from tests.support.memory_fleet import GROUP
from tests.support.pipeline import PROD, ROLLOUT, WATCH
from tests.support.stub_account import StubRegion

DAY = timedelta(days=1)


def span(item):
    return datetime.fromisoformat(item["start"]), datetime.fromisoformat(item["end"])


def hosts_in(report):
    return {stay["host"] for breach in report["breaches"] for stay in breach["hosts"]}


def replace_a_host(line):
    line.world.groups.terminate(min(line.group.hosts))
    line.wait(1)


def test_a_breach_has_its_hosts_dates_and_causes_after_hosts_and_image_are_gone(line):
    line.add_rollout()
    start, old = line.now, set(line.group.hosts)
    due = line.world.images.all[line.first].created + 31 * DAY
    line.idle(26)
    holds.pin(line.world, PROD, "ana", "a sale")
    new = line.reach_dev()
    line.idle(2)
    holds.unpin(line.world, PROD)
    line.run_until(lambda: not old & set(line.group.hosts))
    line.run(1)
    done = line.now
    line.world.change_image(line.first, {"state": "deregistered"})
    line.idle(1)

    report = line.audit(start, max_age=31, code=4)
    [breach] = report["breaches"]
    assert (breach["image"], hosts_in(report), report["not_seen"]) == (line.first, old, [])
    began, ended = span(breach)
    assert began == due and done - timedelta(minutes=2) <= ended <= done
    assert [cause["reason"] for cause in breach["causes"]][:2] == ["no-newer-image", "pin"]
    assert "a sale" in breach["causes"][1]["detail"]
    [arrival] = report["fleets"][0]["images"]
    took = (ended - line.world.images.all[new].created) / DAY
    assert (arrival["image"], arrival["last_host"]) == (new, breach["end"])
    assert arrival["days"] == pytest.approx(took, abs=0.01)
    line.audit(start, max_age=32, code=0)
    line.audit(start, max_age=31, end=due, code=0)
    line.audit(done, max_age=31, code=0)


@pytest.mark.parametrize("moved", [False, True])
def test_a_freeze_is_the_cause_until_an_urgent_fix_passes_it(line, moved):
    line.add_rollout()
    new = line.reach_prod() if moved else line.reach_dev()
    holds.freeze(line.world, PROD, "ana", "a sale", line.now + DAY)
    line.run(1)
    start = line.now
    line.run(20)
    expedite(line.world, PROD, line.world.images.all[new], "bob", "a CVE")
    expedited = line.now
    line.run_until(lambda: line.group.images == {new})
    frozen, *later = line.audit(start, code=4)["breaches"][0]["causes"]
    assert frozen["reason"] == "freeze" and "by ana: a sale" in frozen["detail"]
    assert span(frozen)[1] - expedited <= timedelta(minutes=1)
    assert later and "freeze" not in {cause["reason"] for cause in later}


def test_an_image_that_was_rolled_back_never_reached_the_last_host(line):
    start = line.add_rollout().now
    bad = line.reach_prod(boots=False)
    line.run_until(lambda: line.value() == line.first)
    line.run(40)
    images = line.audit(start, max_age=60, code=0)["fleets"][0]["images"]
    assert [(item["image"], item["outcome"]) for item in images] == [(bad, "withdrawn")]


def test_an_audit_from_the_printed_end_of_a_gap_has_no_gap(line):
    line.world.clock.sleep(90 - line.now.second)  # Its records begin in the middle of a minute.
    start = line.add_rollout().now
    line.run(6)
    rest = "--to", (line.now - timedelta(minutes=2)).isoformat(), "--max-age", 60
    said = line.command("--from", (start - DAY).isoformat(), *rest, code=1).stdout
    [(day, time)] = re.findall(r"to (\S+) (\S+) UTC: its records", " ".join(said.split()))
    line.command("--from", f"{day}T{time}", *rest, code=0)


@pytest.mark.parametrize("kind", ["add_rollout", "add_watch"])
def test_time_with_no_record_is_never_a_pass(line, kind):
    start = getattr(line, kind)().now
    line.run(4)
    line.audit(start, max_age=60, end=line.now - timedelta(minutes=2), code=0)
    [before] = line.audit(start - DAY, max_age=60, end=start, code=1)["not_seen"]
    assert before["why"] == "its records had not begun"
    line.audit(start - 200 * DAY, end=start - 199 * DAY, code=1)

    down = line.now
    line.wait(60)
    line.audit(start, max_age=60, code=1)
    line.run(6)
    [gap] = line.audit(start, max_age=60, end=line.now - timedelta(minutes=2), code=1)["not_seen"]
    assert abs(span(gap)[0] - down) <= timedelta(minutes=1)
    assert timedelta(minutes=61) <= span(gap)[1] - span(gap)[0] <= timedelta(minutes=63)
    # The same hosts ran before and after, so their breach is one.
    [breach] = line.audit(start, code=4)["breaches"]
    assert "not-seen" in {cause["reason"] for cause in breach["causes"]}


def test_an_account_with_no_records_is_not_a_pass(line):
    assert "nothing is known" in line.command(code=1).stdout


def test_idle_passes_write_nothing_and_chapters_join_up(line, monkeypatch):
    start = line.add_rollout().now
    line.run(15)
    before = line.entries
    line.idle(12)
    assert line.entries == before
    monkeypatch.setattr("freshfleet_runtime.rollout.host_log.LONGEST_CHAPTER", DAY / 4)
    line.world.change_image(line.first, {"state": "deregistered"})
    line.idle(13)
    assert len({entry.chapter for entry in line.entries}) == 4
    assert line.audit(start, max_age=60, code=0)["fleets"][0]["hosts"] == 3


@pytest.mark.parametrize("kind", ["rollout", "watch"])
def test_a_removed_fleet_is_still_audited_up_to_its_removal(line, kind):
    start = getattr(line, f"add_{kind}")().now
    line.idle(2)
    if kind == "rollout":
        line.deploy(deploy.remove_rollout, "Rollout", ROLLOUT)
    else:
        line.deploy(ecs_reconciler.deregister, "Watch", WATCH)
    line.world.ledger.clear(f"channel#{PROD}")
    line.audit(start, max_age=60, code=0)
    report = line.audit(start, end=line.now + 400 * DAY, code=4)
    assert hosts_in(report) == set(line.group.hosts)
    assert [part["why"] for part in report["not_seen"]] == ["it was no longer watched"]
    assert line.audit(line.now + DAY, end=line.now + 2 * DAY, code=1)["fleets"] == []


def test_a_pass_may_be_killed_before_any_call(line):
    start = line.add_rollout().now
    for call in range(30):
        replace_a_host(line)
        with suppress(Killed):
            line.roll(killed_at(line.world, call))
        line.run(2)
    report = line.audit(start, code=4)
    stays = report["breaches"][0]["hosts"]
    assert (len(stays), report["not_seen"]) == (33, [])
    assert {stay["host"] for stay in stays if span(stay)[1] == line.now} == set(line.group.hosts)


def test_a_slow_pass_does_not_undo_what_a_later_one_logged(line):
    start = line.add_rollout().now
    for call in ("ledger.all", "images.describe", "ledger.save"):
        replace_a_host(line)
        line.roll(once_before(line.world, call, lambda: (replace_a_host(line), line.roll())))
        line.run(2)
        stays = line.audit(start)["breaches"][0]["hosts"]
        assert {s["host"] for s in stays if span(s)[1] == line.now} == set(line.group.hosts)


def test_a_host_that_a_lagging_read_leaves_out_ran_all_along(line, monkeypatch):
    start = line.add_rollout().now
    line.run(15)
    with monkeypatch.context() as lagging:
        lagging.setattr(line.world.instances, "tagged", lambda *_: [])
        line.run(3)
        assert not any(entry.ended for entry in line.entries)
        group = replace(line.world.groups.get(GROUP), hosts=())
        lagging.setattr(line.world.groups, "get", lambda _: group)
        line.run(1)
    line.run(2)
    [breach] = line.audit(start, code=4)["breaches"]
    assert [span(stay) for stay in breach["hosts"]] == [(start, line.now)] * 3


def test_a_log_that_cannot_be_written_stops_no_rollout_and_is_not_seen(line, monkeypatch):
    start = line.add_rollout().now
    save = line.world.ledger.save

    def refusing(record, key=None):
        if (key or record.key)[0].startswith("audit#"):
            raise Transient("PutItem failed")
        return save(record, key)

    monkeypatch.setattr(line.world.ledger, "save", refusing)
    new = line.reach_prod()
    line.run_until(lambda: line.rollout.good == new)
    line.audit(start, max_age=60, code=1)


def test_hosts_are_logged_when_the_cause_cannot_be_read(line):
    start = line.add_rollout().now
    line.world.ledger.corrupt((f"channel#{PROD}", "promotion"))
    for _ in range(20):
        line.wait(1)
        line.roll()
    report = line.audit(start, code=4)
    assert (report["not_seen"], report["breaches"][0]["causes"][-1]["reason"]) == ([], "unknown")


def test_an_image_that_was_gone_before_it_was_dated_is_never_a_pass(line):
    line.add_watch(channel=None, same_ledger=False)
    gone = line.world.add_image({"state": "deregistered"})
    line.give_image(min(line.group.hosts), gone)
    start = line.now
    line.idle(26)
    end = line.now - timedelta(hours=1)
    assert gone in line.audit(start, max_age=60, end=end, code=1)["not_seen"][0]["why"]
    assert gone in {b["image"] for b in line.audit(start, max_age=1, code=4)["breaches"]}


def test_15000_hosts_fit_and_half_a_list_shows_nothing_as_seen(line):
    line.add_rollout()
    instances = line.fleet.instances.all
    model = instances[min(line.group.hosts)]
    instances.update({f"i-{n:017x}": replace(model, id=f"i-{n:017x}") for n in range(15_000)})
    line.wait(20)
    start = line.now

    def before(call):
        if call == "ledger.save" and len(line.entries) >= enough:
            raise Killed

    for _ in range(3):
        enough = len(line.entries) + 3
        with suppress(Killed):
            line.roll(Intercepted(line.world, before))
        line.wait(1)
    line.roll()
    line.audit(start, max_age=60, code=1)
    start = line.now
    line.run(1)
    assert line.audit(start, max_age=60, code=0)["fleets"][0]["hosts"] == 15_003
    assert max(len(json.dumps(ledger_item(e.key, e))) for e in line.entries) < 100_000


def test_what_cannot_be_read_is_not_seen_and_the_rest_is_reported(line, regions):
    start = line.add_rollout().now
    replace_a_host(line)
    line.run(20)
    role, closed = (f"arn:aws:iam::{digit * 12}:role/Audit" for digit in "23")
    other = regions[f"{'2' * 12} us-east-1"] = StubRegion()
    line.stub.forbidden.add(closed)
    line.audit(start, max_age=60, code=0)
    items = list(line.stub.tables[TABLE])
    first = next(n for n, item in enumerate(items) if item["pk"]["S"].startswith("audit#"))
    items[first + 1] = {**items[first + 1], "data": {"S": "{"}}
    other.tables = {"A-FreshfleetLedger": [], "B-FreshfleetLedger": items, "Unrelated": None}
    other.forbidden.add("A-FreshfleetLedger")

    report = line.audit(start, "--role", role, "--role", closed, max_age=60, code=1)
    assert [fleet["account"] for fleet in report["fleets"]] == ["1" * 12, "2" * 12]
    whys = [part["why"] for part in report["not_seen"]]
    for why, words in zip(whys, ("AssumeRole", "Scan", "corrupt", "not recorded"), strict=True):
        assert words in why


def test_a_date_is_a_whole_day_and_the_time_since_the_last_pass_is_seen(line):
    line.world.clock.sleep(timedelta(days=500, minutes=-10).total_seconds())
    start = line.add_rollout().now
    [breach] = line.audit(start, end=start + 9 * DAY, code=4)["breaches"]
    assert breach["ongoing"]
    line.audit(start, end=start + 9 * DAY, max_age=600, code=0)
    result = line.command("--json", "--from", "2020-01-01", "--to", " 2020-03-31", code=1)
    assert [str(time) for time in span(json.loads(result.stdout))] == [
        "2020-01-01 00:00:00+00:00",
        "2020-04-01 00:00:00+00:00",
    ]


@pytest.mark.parametrize(
    ("start", "end", "first", "last"),
    [
        ("2020-01-01 09:00 UTC", "2020-01-02 09:00 utc", "2020-01-01 09:00", "2020-01-02 09:00"),
        ("2020-01-01+02:00", "2020-01-01+02:00", "2019-12-31 22:00", "2020-01-01 22:00"),
        ("2020-01-01Z", "2020-01-01 UTC", "2020-01-01 00:00", "2020-01-02 00:00"),
        ("2020-01-01", "2020-01-02T00:00Z", "2020-01-01 00:00", "2020-01-02 00:00"),
    ],
)
def test_a_time_may_be_written_as_the_audit_prints_it(line, start, end, first, last):
    report = json.loads(line.command("--json", "--from", start, "--to", end, code=1).stdout)
    assert [f"{time:%Y-%m-%d %H:%M}" for time in span(report)] == [first, last]


@pytest.mark.parametrize(
    ("words", "days_ago"),
    [("--from 30d --to now", (30, 0)), ("--from -2w", (14, 0)), ("--from 9d --to 2d", (9, 2))],
)
def test_a_duration_is_that_long_ago(line, words, days_ago):
    report = json.loads(line.command("--json", *words.split(), code=1).stdout)
    now = datetime.fromisoformat(report["time"])
    assert tuple((now - time) / DAY for time in span(report)) == days_ago


@pytest.mark.parametrize(
    "words",
    [
        *("--from 30", "--from 3m", "--from 1M", "--to +7d"),
        *("--from 99999w", "--from 9999999w", "--to 2020-W10"),
        *("--from yesterday", "--to 2026-02-30", "--from 9000-01-01", "--to 9999-12-31"),
        *("--to 0001-01-01", "--from 2020-02-01 --to 2020-01-31", "--max-age -1", "--csv --html"),
    ],
)
def test_bad_input_is_a_usage_error(line, words):
    line.command(*words.split(), code=2)
