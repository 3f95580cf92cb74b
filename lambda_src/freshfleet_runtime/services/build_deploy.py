"""What a deploy does to a Packer build. The build's own function does the work."""

from dataclasses import replace

from ..core.bakes import BuildSpec, BuildState, FirstBake, build_key, run_key
from ..core.codec import decode
from ..core.errors import FreshfleetError, Pending
from ..core.ports import World
from .build_pass import BuildOutcome
from .request import Request


def add_build(world: World, request: Request[BuildSpec]) -> None:
    spec = request.properties
    known = world.ledger.get(BuildState, build_key(spec.name))
    if known is None:  # CodeBuild remembers the runs of an earlier project of this name.
        earlier = tuple(world.builds.recent_ids(spec.name))
        known = BuildState(spec, request.owner, reported=earlier, swept=earlier)
    world.ledger.save(replace(known, spec=spec, owner=request.owner))
    if not world.stacks.rolling_back(request.stack_id):
        world.functions.call(spec.function, {})


def remove_build(world: World, request: Request[BuildSpec]) -> None:
    spec = request.properties
    known = world.ledger.get(BuildState, build_key(spec.name))
    if known is None or known.owner != request.owner:
        return
    outcome = decode(BuildOutcome, world.functions.call(spec.function, {"stop": True}))
    if outcome.running or outcome.leftovers:
        raise Pending(f"{spec.name} is still clearing up: {', '.join(outcome.leftovers)}")
    world.ledger.clear(run_key(spec.name)[0])
    world.ledger.remove(known.key)


def await_first_image(world: World, request: Request[FirstBake]) -> None:
    if request.old_properties:
        return
    source = request.properties.source
    outcome = decode(BuildOutcome, world.functions.call(request.properties.function, {}))
    if source in outcome.offered:
        return
    advice = f"To deploy without waiting for a bake, give source({source!r}) an initial_image."
    if outcome.running or " baked ami-" in outcome.detail:  # A new tag takes a moment to show.
        raise Pending(f"{outcome.detail} {advice}")
    raise FreshfleetError(outcome.detail)
