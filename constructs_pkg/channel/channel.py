"""A channel: one SSM parameter that names the image to launch."""

from collections.abc import Callable, Sequence

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns
from constructs import Construct

from freshfleet_runtime.channel.spec import ChannelSpec

from ..shared.arguments import checked
from ..shared.errors import ConfigError
from ..shared.keys import let_auto_scaling_use
from ..shared.parameter_names import check_readable, check_writable, default_name
from .access import allow_viewing
from .age import AgeObjective
from .backend import ChannelBackend, refresh_trigger
from .freeze import Freeze, declared
from .host_os import HostOs
from .interface import ChannelBinding, IAmiChannel, binding_of
from .platform import X86_64, Platform
from .source import AmiSource, details_of
from .upstream import seen_from


@checked
class AmiChannel(IAmiChannel):
    """One SSM parameter that always names a launchable image. It is an `IAmiChannel`.

    The first image is chosen during the deploy, so synthesis needs no credentials.

    The parameter gets the stack's tags and the construct's. A tag that Parameter Store refuses,
    such as one with a comma, is left out and logged. Tags from `cdk deploy --tags` arrive when a
    deploy next changes the channel, and are never removed.

    Args:
        source: Where images come from. Editing it moves the channel at the next deploy. If that
            deploy fails, the old image comes back, unless it is gone or the channel has moved
            again. A deploy that changes the OS, architecture or root device is refused. So is one
            that would move a pinned channel, or move a frozen channel off an image that is still
            good.
        parameter_name: `/freshfleet/<stack>/<construct path>` by default. A new name replaces the
            hosts, and restarts any soak or approval that is under way. A paused rollout stays
            paused, unless the same deploy renames its construct too.
        self_heal: Leave an image that stops launching, is withdrawn from the source parameter, or
            is denied or quarantined. The channel looks at its source and its last ten images. It
            prefers the newest that has reached `min_age`, then the next to reach it, and then the
            newest deprecated one. If this is off, a bad image stays until the updater's next pass.
        max_image_age: The oldest image that the channel, and each running host that launched from
            it, may use. A notice comes five days before that, and `age_alarm` fires at it. By
            default it is 60 days, or the source channel's, plus this one's `min_age` or soak. An
            imported source counts as 60 days. Ages are measured by the stack's watcher. With
            `self_heal=False` and no updater, the stack may have none unless you set this.
        max_root_volume_gib: Images with a larger root volume are refused, and launch templates
            may not have a smaller one. 30 by default, 50 for Windows and 8 for Bottlerocket,
            or the source channel's.
        refresh_at_deploy: Also move to the source's newest image at each deploy. A refresh that a
            freeze prevents does not happen when the freeze ends.
        deploy_id: A value that differs on each deploy, since CloudFormation updates only what has
            changed. `refresh_at_deploy` needs it unless the source is a parameter with a literal
            name.
        adopt_existing: Take over the parameter, with its value, if it exists. An adopted
            parameter is never deleted.
        private_copy: Use encrypted copies of the source's images, which its owner cannot delete.
            The first deploy cannot wait for a copy, and nor can a move off a deleted or bad image.
            The channel then has the original until the copy is ready. A quarantine covers both.
        copy_key: Encrypts the copies in place of the account's default key. Copies under a key
            that AWS manages cannot be shared with other accounts.
        freezes: Periods in which the channel makes no routine move, and its rollouts replace no
            host routinely. Channels that are promoted from it need their own.
        removal_policy: By default, the parameter is deleted with the channel unless something
            still launches from it, and the ledger is retained, so that a later deploy finds the
            pin, quarantine and history. `RETAIN` always keeps the parameter. `DESTROY` forgets the
            channel, and deletes the ledger if every channel of the stack has it.
            `RemovalPolicies.of(stack).destroy()` does the same as `DESTROY`. A parameter in the
            advanced tier is always kept, since other accounts may use it.
        alarms: Create `unlaunchable_alarm` and `age_alarm`.
        alarm_topic: Gets each move and notice, and the alarms of all that uses this channel. The
            fleet works the same if nobody subscribes.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        source: AmiSource,
        parameter_name: str | None = None,
        self_heal: bool = True,
        max_image_age: Duration | None = None,
        max_root_volume_gib: int | None = None,
        refresh_at_deploy: bool = False,
        deploy_id: str | None = None,
        adopt_existing: bool = False,
        private_copy: bool = False,
        copy_key: kms.IKey | None = None,
        freezes: Sequence[Freeze] = (),
        removal_policy: RemovalPolicy | None = None,
        alarms: bool = True,
        alarm_topic: sns.ITopic | None = None,
    ) -> None:
        super().__init__(scope, id)
        name = default_name(self) if parameter_name is None else parameter_name
        check_writable(self, name)
        details = details_of(source)
        origin = seen_from(self, details)
        elsewhere = origin.role or origin.region
        if origin.ref == name and not elsewhere:
            raise ConfigError(
                self, f"{name} is its own source. To follow it, use AmiChannel.from_parameter_name."
            )
        if deploy_id and not refresh_at_deploy:
            raise ConfigError(self, "deploy_id has no effect without refresh_at_deploy=True")
        if copy_key and not private_copy:
            raise ConfigError(self, "copy_key has no effect without private_copy=True")
        upstream = details.upstream
        if upstream:
            self._check_promoted(refresh_at_deploy, private_copy)
            max_root_volume_gib = max_root_volume_gib or upstream.max_root_volume_gib
        if copy_key:
            let_auto_scaling_use(self, "copy_key", copy_key)
        spec = ChannelSpec(
            name,
            origin,
            details.platform.requirements(self, max_root_volume_gib),
            self_heal,
            private_copy=private_copy,
            copy_key=copy_key.key_arn if copy_key else None,
            freezes=tuple(map(declared, freezes)) or None,
        )
        earlier = binding_of(upstream).backend if upstream else None
        backend = ChannelBackend(
            self,
            spec,
            age=AgeObjective(self, max_image_age, earlier.age if earlier else None),
            adopt_existing=adopt_existing,
            removal_policy=removal_policy,
            refresh=refresh_trigger(self, spec, deploy_id) if refresh_at_deploy else None,
            alarms=alarms,
            alarm_topic=alarm_topic,
        )
        if upstream and not elsewhere and not origin.distributed:
            copy_key = binding_of(upstream).copy_key  # Both channels name the same copies.
        self._bind(
            ChannelBinding(
                channel=self,
                name=name,
                platform=details.platform,
                requirements=spec.requirements,
                backend=backend,
                copy_key=copy_key,
                alarm_topic=alarm_topic,
                upstream=upstream,
            )
        )
        if alarm_topic:
            self.notify(alarm_topic)

    @property
    def unlaunchable_alarm(self) -> cloudwatch.Alarm | None:
        """Fires while the image cannot be launched, or the watcher is silent."""
        return self._binding.backend.alarm if self._binding.backend else None

    @property
    def age_alarm(self) -> cloudwatch.Alarm | None:
        """Fires while the channel or a running host has an image older than `max_image_age`."""
        return self._binding.backend.age_alarm if self._binding.backend else None

    @staticmethod
    def from_parameter_name(
        scope: Construct,
        id: str,
        parameter_name: str,
        *,
        os: HostOs,
        architecture: ec2.InstanceArchitecture = X86_64,
        root_device: str | None = None,
        max_root_volume_gib: int | None = None,
    ) -> "AmiChannel":
        """A parameter that you, or another app, manage. It is never deleted.

        If an `AmiChannel` of another app owns it, and you give its plain name, its metrics, events,
        grants and rollback work as they do there. Any other parameter is never written, even one
        that a removed channel left behind. IAM enforces that by the tag `freshfleet:owner`. The
        import adds no alarms, and does not replace a deleted image.

        Args:
            parameter_name: A name or ARN. The parameter must exist, as `aws:ec2:image`. An ARN
                with tokens in it must start with a literal `arn:`.
            os: The images' operating system.
            architecture: The images' CPU architecture.
            root_device: The images' root device, if it is not the usual one for `os`.
            max_root_volume_gib: The largest root volume that its images have.
        """

        def bind(channel: Construct) -> ChannelBinding:
            check_readable(channel, parameter_name)
            platform = Platform.of(channel, os, architecture, root_device)
            platform.check_public_name(channel, parameter_name)
            requirements = platform.requirements(channel, max_root_volume_gib)
            return ChannelBinding(channel, parameter_name, platform, requirements)

        return _ImportedChannel(scope, id, bind)

    @staticmethod
    def grant_view_all(scope: Construct, grantee: iam.IGrantable) -> iam.Grant:
        """Lets the grantee list and view every channel in the account and Region of `scope`."""
        return allow_viewing(scope, grantee, None)

    def _check_promoted(self, refresh_at_deploy: bool, private_copy: bool) -> None:
        if refresh_at_deploy:
            raise ConfigError(
                self, "refresh_at_deploy would skip this channel's gates. Use AmiPromotion."
            )
        if private_copy:
            raise ConfigError(
                self,
                "a copy made here would not be the image that was tested. Set private_copy on the "
                "first channel of the chain.",
            )


class _ImportedChannel(AmiChannel):
    """It skips the constructor of `AmiChannel`, which would create the resources."""

    def __init__(
        self, scope: Construct, id: str, bind: Callable[[Construct], ChannelBinding]
    ) -> None:
        Construct.__init__(self, scope, id)
        self._bind(bind(self))
