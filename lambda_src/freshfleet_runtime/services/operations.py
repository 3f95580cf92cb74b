"""What an operator can do to a channel, besides pins, quarantine and rollback."""

import re
from dataclasses import replace
from functools import partial

from ..core import names
from ..core.errors import Conflict, NotFound, Refused
from ..core.gates import CANARY, Verdict
from ..core.ports import World
from ..core.rollout import RolloutState
from ..core.state import Cause, ChannelState
from . import promotion_pass
from .mover import PATIENCE, move
from .record import settle
from .retry import retry
from .rollback import rollouts


def locate(world: World, name: str) -> World:
    """The world with the channel's own ledger, which the parameter's tag names."""
    if not re.fullmatch(r"[\w.-]+|(/[\w.-]+)+", name, re.ASCII):
        raise NotFound(f"{name!r} is not a parameter name. Write it as in /platform/ami/prod.")
    tags = world.parameters.tags(name)
    if ledger := (tags or {}).get(names.TAG_LEDGER) or world.inventory.ledger_with(name):
        return world.with_ledger(ledger)
    if tags is None:
        raise NotFound(f"There is no parameter {name}")
    raise NotFound(f"{name} is a parameter, but no AmiChannel owns it")


def put_image(world: World, name: str, image_id: str, actor: str, reason: str) -> ChannelState:
    """Skips any gates. Pins, quarantine and fit still hold."""

    def step() -> ChannelState:
        state = settle(world, name)
        if state.image == image_id:
            return state
        image = world.images.describe([image_id]).get(image_id)
        if image is None:
            raise Refused(f"{image_id} is deregistered, disabled or not shared with this account")
        cause = Cause("override", actor, reason)
        return move(world, state, image, cause, patience=PATIENCE)

    return retry(world.clock, step, Conflict, seconds=10)


def give_verdict(world: World, name: str, check: str, verdict: Verdict) -> list[str]:
    """Gives the candidates of the last pass, of which the image should be one."""
    record = promotion_pass.load(world, name)
    known = [other for other in record.spec.checks if other != CANARY]
    if check not in known:
        raise Refused(f"{name} has no gate {check}. It takes: {', '.join(known) or 'no verdicts'}")
    world.ledger.put((names.verdict_partition(name, check), verdict.image), verdict)
    return [candidate.image for candidate in record.candidates]


def resume(world: World, name: str) -> list[str]:
    """Lets each halted rollout try once more, and returns their groups."""

    def clear(halted: RolloutState) -> None:
        if latest := world.ledger.get(RolloutState, halted.key):
            world.ledger.save(replace(latest, halt=None))

    halted = [record for record in rollouts(world, name) if record.halt]
    for record in halted:
        retry(world.clock, partial(clear, record), Conflict, seconds=10)
    return [record.spec.group for record in halted]
