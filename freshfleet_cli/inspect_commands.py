"""The commands that change nothing."""

from contextlib import suppress
from dataclasses import replace

from freshfleet_runtime.channel import reconciler as channel_reconciler
from freshfleet_runtime.channel.decisions import HOLD_REASONS, Outcome, Reason
from freshfleet_runtime.channel.history import recorded, settle
from freshfleet_runtime.channel.read_only import read_only
from freshfleet_runtime.operations import troubles
from freshfleet_runtime.operations.doctor import examine
from freshfleet_runtime.operations.status import status_of, statuses
from freshfleet_runtime.promotion import reconciler as promotion_reconciler
from freshfleet_runtime.shared.errors import NotFound, Refused
from freshfleet_runtime.world import AwsWorld

from . import views
from .exits import Exit
from .terminal import Answer, Terminal


def status(terminal: Terminal, name: str | None) -> Answer:
    world = terminal.world
    if name:
        one = status_of(read_only(terminal.world_of(name)), name)
        code = Exit.UNHEALTHY if one.problem else Exit.OK
        return Answer(one, views.channel(one, world.clock.now()), code)
    found = tuple(statuses(world, world.inventory.ledgers()))
    code = Exit.UNHEALTHY if any(one.problem for one in found) else Exit.OK
    return Answer(found, views.channels(found, world.clock.now()), code)


def history(terminal: Terminal, name: str, limit: int) -> Answer:
    world = read_only(terminal.world_of(name))
    latest = recorded(world, name).sequence
    moves = tuple(world.ledger.moves(name, after=max(0, latest - limit)))
    return Answer(moves, views.history(moves))


def preview(world: AwsWorld, name: str) -> Outcome:
    """What the next pass of the channel's updater, healer or promotion would do."""
    state = settle(world, name)
    if state.removed:
        detail = f"{troubles.REMOVED}. For the fix, run: freshfleet doctor {name}"
        return Outcome(name, Reason.STUCK, detail, state.image)
    spec = state.spec
    outcome = channel_reconciler.preview(world, name)
    if spec.gated and outcome.reason == Reason.CURRENT:
        outcome = promotion_reconciler.preview(world, name)
    elif spec.gated and outcome.reason in (*HOLD_REASONS, Reason.HELD):
        # The promotion may still take an urgent fix, or leave an image that is known to be bad.
        with suppress(Refused):  # It has no promotion.
            promotion = promotion_reconciler.preview(world, name)
            if promotion.would_move_to:
                outcome = promotion
            else:
                outcome = replace(outcome, candidates=promotion.candidates)
    if outcome.would_move_to and outcome.reason == Reason.NEWER and spec.private_copy:
        outcome = replace(outcome, detail=f"{outcome.detail}, and it would take a private copy")
    return outcome


def check(terminal: Terminal, name: str) -> Answer:
    outcome = preview(read_only(terminal.world_of(name)), name)
    unhealthy = outcome.reason in (Reason.STUCK, Reason.NO_CANDIDATE)
    return Answer(outcome, views.preview(outcome), Exit.UNHEALTHY if unhealthy else Exit.OK)


def doctor(terminal: Terminal, name: str | None) -> Answer:
    names = [name] if name else sorted(terminal.world.inventory.ledgers())
    if not names:
        raise NotFound("There is no channel")
    findings = tuple(found for each in names for found in examine(terminal.world, each))
    code = Exit.UNHEALTHY if any(not found.warning for found in findings) else Exit.OK
    return Answer(findings, views.findings(findings, len(names)), code)
