"""Freshfleet: EC2 fleets on a current, launchable AMI, with no redeploy and no drift."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._internal.errors import ConfigError
from .ami.channel import AmiChannel
from .ami.host_os import HostOs
from .ami.source import AmiSource
from .ami.updater import AmiUpdater
from .compute.ecs_capacity import EcsCapacity
from .compute.ecs_host_watch import EcsHostWatch
from .compute.ecs_user_data import EcsHostUserData
from .compute.launch_template import AmiLaunchTemplate

# These load on first use, so that an app pays only for the features that it has.
_LATER = {
    "AmiCanary": ".change.canary",
    "AmiDashboard": ".change.dashboard",
    "AmiPromotion": ".change.promotion",
    "AmiRetention": ".packer.retention",
    "ChunkedParameter": ".config.chunked_parameter",
    "FleetRollout": ".change.rollout",
    "GitHubRunners": ".runners.runners",
    "InstanceProfileAttachment": ".compute.profile_attachment",
    "PackerBuild": ".packer.build",
    "ProfileStrategy": ".compute.profile_attachment",
    "RunnerBoot": ".runners.runner_boot",
    "RunnerPool": ".runners.pool",
    "TimeWindow": ".change.window",
}
if TYPE_CHECKING:
    from .change.canary import AmiCanary
    from .change.dashboard import AmiDashboard
    from .change.promotion import AmiPromotion
    from .change.rollout import FleetRollout
    from .change.window import TimeWindow
    from .compute.profile_attachment import InstanceProfileAttachment, ProfileStrategy
    from .config.chunked_parameter import ChunkedParameter
    from .packer.build import PackerBuild
    from .packer.retention import AmiRetention
    from .runners.pool import RunnerPool
    from .runners.runner_boot import RunnerBoot
    from .runners.runners import GitHubRunners
else:

    def __getattr__(name: str) -> object:
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LATER[name], __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LATER]


__all__ = [
    "AmiCanary",
    "AmiChannel",
    "AmiDashboard",
    "AmiLaunchTemplate",
    "AmiPromotion",
    "AmiRetention",
    "AmiSource",
    "AmiUpdater",
    "ChunkedParameter",
    "ConfigError",
    "EcsCapacity",
    "EcsHostUserData",
    "EcsHostWatch",
    "FleetRollout",
    "GitHubRunners",
    "HostOs",
    "InstanceProfileAttachment",
    "PackerBuild",
    "ProfileStrategy",
    "RunnerBoot",
    "RunnerPool",
    "TimeWindow",
]
