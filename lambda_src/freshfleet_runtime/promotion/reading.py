"""Reads what a promotion's gates need into a snapshot. A gate that is off causes no call."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from ..channel import upstream
from ..channel.reconciler import current_image
from ..channel.records import ChannelState
from ..channel.tenures import Offer, thin
from ..rollout.order import why_ahead
from ..shared.errors import Unreadable
from ..shared.images import Image, why_unlaunchable
from ..shared.names import verdict_partition
from ..shared.reports import AlarmPeriod
from . import scans
from .gates import Snapshot, Verdict, Verdicts, assess
from .ports import PromotionPorts
from .records import PromotionState
from .source_quarantine import must_leave
from .spec import EARLIER, FINAL, PromotionSpec
from .vulnerabilities import Scans


def read_source(
    world: PromotionPorts, record: PromotionState, state: ChannelState
) -> upstream.Upstream[PromotionPorts]:
    return upstream.read(world, state, record.tenures.get(str(state.spec.source), ()))


def read(
    world: PromotionPorts,
    record: PromotionState,
    state: ChannelState,
    source: upstream.Upstream[PromotionPorts],
    only: str | None = None,
    *,
    viewer: bool = False,
) -> Snapshot:
    """A viewer has fewer rights than a pass, and relies on what the last pass stored."""
    now = world.clock.now()
    spec = record.spec
    current = current_image(world, state)
    floor = _date_to_beat(state, current)

    offers = [offer for offer in source.offers if offer.id != state.image]
    if only is not None:
        offers = [offer for offer in offers if offer.id == only]
    remembered = source.offers
    if floor:
        offers = [offer for offer in offers if offer.created > floor]
        # An urgent fix goes first, or a newer image that waits for the window would hold it up.
        offers.sort(key=lambda offer: offer.fix is None)
        remembered = [offer for offer in remembered if offer.created >= floor]

    periods = _alarm_periods(source.world, spec, offers)
    verdicts, unreadable = _verdicts(world, spec, offers)
    found = _scans(world, source.world, state, offers) if spec.vulnerabilities else Scans()
    if viewer:
        found = replace(found, error=None)
    snapshot = Snapshot(
        now=now,
        spec=spec,
        state=state,
        current=current,
        healing=floor is None,
        withdrawn=tuple(source.withdrawn),
        doubted=source.doubted,
        tenures=thin([offer.tenure for offer in reversed(remembered)]),
        alarm_periods=periods,
        verdicts=verdicts,
        unreadable_verdicts=unreadable,
        scans=found,
        bad=source.bad,
    )
    return _with_offers(world, source, record, snapshot, offers, viewer)


def _date_to_beat(state: ChannelState, current: Image | None) -> datetime | None:
    """A channel takes only newer images, unless its own is unusable."""
    if current is None or why_unlaunchable(current, state.spec.requirements):
        return None
    if must_leave(state):
        return None
    return current.created


def _alarm_periods(
    source: PromotionPorts, spec: PromotionSpec, offers: Sequence[Offer]
) -> list[AlarmPeriod]:
    if not spec.alarms or not offers:
        return []
    return source.alarms.periods(spec.alarms, min(offer.tenure.since for offer in offers))


def _verdicts(
    world: PromotionPorts, spec: PromotionSpec, offers: Sequence[Offer]
) -> tuple[Verdicts, dict[str, Unreadable]]:
    verdicts = {}
    skipped: list[Unreadable] = []
    for check in spec.checks:
        stored = world.ledger.all(Verdict, verdict_partition(spec.channel, check), skipped=skipped)
        verdicts[check] = {verdict.image: verdict for verdict in stored}
    errors = {error.key[1]: error for error in skipped}  # A verdict's sort key is its image.
    return verdicts, {offer.id: errors[offer.id] for offer in offers if offer.id in errors}


def _scans(
    world: PromotionPorts, source: PromotionPorts, state: ChannelState, offers: Sequence[Offer]
) -> Scans:
    elsewhere = state.spec.source.region or state.spec.source.role
    source_ids = {offer.id: offer.tenure.image for offer in offers if not offer.problem}
    return scans.read(world, source if elsewhere else None, state.name, state.image, source_ids)


def _with_offers(
    world: PromotionPorts,
    source: upstream.Upstream[PromotionPorts],
    record: PromotionState,
    snapshot: Snapshot,
    offers: Sequence[Offer],
    viewer: bool,
) -> Snapshot:
    """Adds the facts that cost calls for each image, and skips those that could not matter."""
    has_canary = snapshot.spec.canary is not None
    examined = []
    earlier_waits = {}
    for offer in offers:
        if offer.image and not offer.problem:
            locked = upstream.why_locked(
                world, snapshot.state, source, offer.image, canary=has_canary, grant=not viewer
            )
            offer = replace(offer, problem=locked)
        examined.append(offer)
        reasons = assess(snapshot, offer).held
        if offer.image is None or reasons.keys() & FINAL:
            continue
        wait = None if offer.fix else _earlier_wait(world, record, offer.image, viewer)
        if wait:
            earlier_waits[offer.id] = wait
        elif not reasons:
            break  # This image passes, so no older one is needed.
    return replace(snapshot, offers=examined, earlier_waits=earlier_waits)


def _earlier_wait(
    world: PromotionPorts, record: PromotionState, image: Image, viewer: bool
) -> str | None:
    if not record.spec.after:
        return None
    if viewer:
        for candidate in record.candidates:
            if candidate.image == image.id:
                return candidate.held.get(EARLIER)
        return "waits for the next run to check what goes first"
    for earlier in record.spec.after:
        if why := why_ahead(world, earlier, image):
            return f"waits for {why}"
    return None
