"""Notes each port that a handler's service calls in this process, whatever world it is given.

The sandbox notes the calls of deployed functions itself, in the same folder.
"""

import atexit
import functools
import os
from dataclasses import replace
from pathlib import Path

from freshfleet_runtime.services import (
    build_pass,
    channel_pass,
    host_pass,
    promotion_pass,
    resources,
    retention_pass,
    rollout_pass,
    runner_pass,
)
from freshfleet_runtime.services.runner_desk import Desk
from tests.support.intercept import Intercepted

SOURCE_ROLE = "source-role"
ENTRIES = [
    ("build", build_pass, "tend"),
    ("promotion", promotion_pass, "promote"),
    ("provider", resources, "converge"),
    ("retention", retention_pass, "clear_out"),
    ("rollout", rollout_pass, "roll"),
    ("runners", runner_pass, "reconcile"),
    ("runners", runner_pass, "take"),
    ("updater", channel_pass, "update"),
    ("watcher", channel_pass, "watch"),
    ("watcher", host_pass, "check"),
]
_seen = set()


class _Recorded(Intercepted):
    def __init__(self, world, handler):
        super().__init__(world, lambda call: _seen.add(f"{handler} {call}"))
        self._handler = handler

    def elsewhere(self, region, role):
        if role:
            self._before("sts:AssumeRole")
        handler = SOURCE_ROLE if role else self._handler
        return _Recorded(self._world.elsewhere(region, role), handler)


def _recording(handler, entry):
    @functools.wraps(entry)
    def call(world, *arguments, **options):
        seen = _Recorded(world, handler)
        if isinstance(world, Desk):
            inner = _Recorded(world.world, handler)
            seen = replace(world, world=inner, fleets=seen.fleets, handoffs=seen.handoffs)
        return entry(seen, *arguments, **options)

    return call


def install(folder):
    """Before the tests import the services."""
    for handler, module, name in ENTRIES:
        setattr(module, name, _recording(handler, getattr(module, name)))
    file = Path(folder, f"process-{os.getpid()}")
    atexit.register(lambda: file.write_text("".join(f"{line}\n" for line in _seen)))
