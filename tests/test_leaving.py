"""The steps of docs/leaving.md, deployed with its own samples while hosts run."""

import base64
import json

import pytest
from aws_cdk import Duration, RemovalPolicies, Stack
from aws_cdk import aws_autoscaling as autoscaling
from aws_cdk import aws_iam as iam

from constructs_pkg import AmiLaunchTemplate, AmiUpdater, FleetRollout, InstanceProfileAttachment
from sandbox.session import ECS_AL2023
from tests.ecs.test_migration import balanced, service
from tests.rollout.fleet import Fleet
from tests.support.apps import IMAGE, LARGE, Platform
from tests.support.docs import samples

pytestmark = pytest.mark.long

APP, TEMPLATE_ONLY, OTHER_STACK = samples("leaving.md", "python")
IMPORTS = APP.partition("app = App()")[0]
EXAMPLE = IMPORTS + APP[APP.index("# Copy from here") : APP.index("# Copy up to here")]
KEPT = (
    "AutoScalingGroup",
    "CapacityProvider",
    "InstanceProfile",
    "LaunchTemplate",
    "SecurityGroup",
    "SecurityGroupIngress",
    "Service",
)


def run(sample, stack, image, **given):
    """Gives the names that the sample defines."""
    names = {"stack": stack, **given}
    exec(sample.replace(IMAGE, image), names)
    return names


def updated_channel(stack):
    channel = stack.channel(parameter_name=f"/{stack.stack_name}")
    AmiUpdater(stack, "Updater", channel=channel, min_age=Duration.seconds(0))
    return channel


def add_rollout(stack, channel, group):
    bake = Duration.minutes(3)
    FleetRollout(stack, "Rollout", channel=channel, auto_scaling_group=group, bake_time=bake)


def pin(sandbox, channel):
    """Gives the image that `status` shows. The vendor then moves on, and stock hosts must not."""
    assert sandbox.freshfleet("pin", channel, "--yes").returncode == 0
    image = json.loads(sandbox.freshfleet("status", channel, "--json").stdout)["image"]
    sandbox.publish(ECS_AL2023)
    return image


def identities(sandbox, *stacks):
    """The resources that running hosts and tasks depend on."""
    return {
        item["LogicalResourceId"]: item["PhysicalResourceId"]
        for stack in stacks
        for item in sandbox.resources(stack)
        if item["ResourceType"].rpartition("::")[2] in KEPT
        or item["LogicalResourceId"].startswith(("HostsRole", "TemplateRole"))
        if item["ResourceType"] != "AWS::IAM::Policy"
    }


def described(sandbox, group):
    reply = sandbox.aws("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=[group])
    return reply["AutoScalingGroups"][0]


def launch_data(sandbox, group):
    template = described(sandbox, group)["LaunchTemplate"]
    reply = sandbox.aws("ec2").describe_launch_template_versions(
        LaunchTemplateId=template["LaunchTemplateId"], Versions=[template["Version"]]
    )
    return reply["LaunchTemplateVersions"][0]["LaunchTemplateData"]


def replace_hosts(sandbox, hosts):
    for host in hosts:
        sandbox.aws("autoscaling").terminate_instance_in_auto_scaling_group(
            InstanceId=host, ShouldDecrementDesiredCapacity=False
        )


def assert_nothing_of_ours_is_left(sandbox, stack, group):
    """It ends with the guide's last step."""
    kinds = {item["ResourceType"] for item in sandbox.resources(stack)}
    assert not [kind for kind in kinds if kind.startswith(("Custom::", "AWS::Lambda"))]
    data = launch_data(sandbox, group)
    text = str([described(sandbox, group), data, base64.b64decode(data.get("UserData", ""))])
    assert "freshfleet" not in text.lower()
    assert not described(sandbox, group)["SuspendedProcesses"]
    assert sandbox.value(f"/{stack}") is None
    [ledger] = sandbox.ledgers(stack)
    sandbox.aws("dynamodb").delete_table(TableName=ledger)


def shop(app, name, *, image=None, protected=False):
    """With an image, the hosts are the guide's. It gives the stack of the services."""
    base = Platform(app, name)
    if image:
        sample = EXAMPLE.replace("protection=False", f"protection={protected}")
        strategy = run(sample, base, image, vpc=base.vpc, cluster=base.cluster)["strategy"]
    else:
        channel = updated_channel(base)
        capacity = base.capacity(channel=channel, min_capacity=2, termination_protection=protected)
        add_rollout(base, channel, capacity.auto_scaling_group)
        strategy = capacity.strategy()
    service(base, f"{name}agent", base.cluster, daemon=True)
    web = Stack(app, f"{name}Web")
    options = {"desired_count": 2, "capacity_provider_strategies": [strategy]}
    balanced(web, base.vpc, service(web, f"{name}web", base.cluster, service_name=name, **options))
    return web


@pytest.mark.parametrize(("name", "protected"), [("Shop", False), ("Steady", True)])
def test_a_capacity_becomes_stock_and_no_task_moves(cloud, sandbox, name, protected):
    sandbox.publish(ECS_AL2023, days_old=9)
    cloud.deploy(shop(cloud.app(), name, protected=protected))
    fleet = Fleet(sandbox, name)
    sandbox.control.fewest_serving()

    image = pin(sandbox, fleet.channel)
    assert sandbox.scale_out(fleet.group) == image
    kept, serving = identities(sandbox, name, f"{name}Web"), sandbox.control.serving()
    settings, data = fleet.settings, launch_data(sandbox, fleet.group)

    cloud.deploy(shop(cloud.app(), name, image=image, protected=protected))
    assert identities(sandbox, name, f"{name}Web") == kept
    assert (sandbox.control.serving(), fleet.settings) == (serving, settings)
    group = described(sandbox, fleet.group)
    assert group["NewInstancesProtectedFromScaleIn"] == protected
    assert "AmazonECSManaged" in [tag["Key"] for tag in group["Tags"]]
    assert launch_data(sandbox, fleet.group)["IamInstanceProfile"] == data["IamInstanceProfile"]
    assert_nothing_of_ours_is_left(sandbox, name, fleet.group)

    old = fleet.hosts
    assert sandbox.scale_out(fleet.group) == image
    replace_hosts(sandbox, old)
    assert fleet.images == [image] * 4
    assert set(sandbox.control.serving()[f"{name}agent"]) == set(fleet.hosts)
    fewest = sandbox.control.fewest_serving()
    assert fewest[f"{name}web"] == 2
    assert fewest[f"{name}agent"] >= 2


def test_turning_termination_protection_off_still_releases_the_hosts(cloud, sandbox):
    sandbox.publish(ECS_AL2023)
    for protected in (True, False):
        stack = Platform(cloud.app(), "Released")
        stack.capacity(termination_protection=protected)
        cloud.deploy(stack)
        [host] = described(sandbox, sandbox.find("Released", "AutoScalingGroup"))["Instances"]
        assert host["ProtectedFromScaleIn"] == protected


def test_a_capacity_stays_attached_to_a_cluster_in_another_stack(cloud, sandbox):
    def deploy(*, retain=False, image=None):
        base = Platform(cloud.app(), "Shared")
        stack = Platform(base.node.root, "Team")
        if image:
            sample = "".join(EXAMPLE.splitlines(keepends=True)[:-2]) + OTHER_STACK
            names = run(sample, stack, image, vpc=base.vpc, cluster=base.cluster)
            cluster, strategy = names["cluster"], names["strategy"]
        else:
            channel = stack.channel(parameter_name="/Team")
            capacity = stack.capacity(channel=channel, cluster=base.cluster, min_capacity=2)
            cluster, strategy = capacity.cluster, capacity.strategy()
        if retain:
            RemovalPolicies.of(capacity.node.find_child("Attachment")).retain()
        options = {"desired_count": 2, "capacity_provider_strategies": [strategy]}
        balanced(stack, base.vpc, service(stack, "team", cluster, **options))
        if image:  # The cluster's stack still exports what only Freshfleet imported.
            cloud.deploy(stack, exclusively=True)
        cloud.deploy(stack)

    sandbox.publish(ECS_AL2023)
    deploy()
    group = sandbox.find("Team", "AutoScalingGroup")
    sandbox.control.fewest_serving()
    deploy(retain=True)
    image = pin(sandbox, "/Team")
    assert sandbox.scale_out(group) == image
    kept = identities(sandbox, "Team")

    deploy(image=image)
    assert identities(sandbox, "Team") == kept
    reply = sandbox.aws("ecs").describe_clusters(clusters=[sandbox.find("Shared", "Cluster")])
    assert reply["clusters"][0]["capacityProviders"] == [sandbox.find("Team", "CapacityProvider")]
    assert_nothing_of_ours_is_left(sandbox, "Team", group)
    old = sandbox.hosts(group)
    assert sandbox.scale_out(group) == image
    replace_hosts(sandbox, old)
    assert sandbox.control.fewest_serving()["team"] == 2


def workers(app, name, *, image=None, real_image_id=False):
    stack = Platform(app, name)
    if image:
        definitions = EXAMPLE.partition("hosts = ")[0]
        template = run(definitions + TEMPLATE_ONLY, stack, image, vpc=stack.vpc)["template"]
    else:
        channel = updated_channel(stack)
        options = {"instance_type": LARGE, "vpc": stack.vpc, "real_image_id": real_image_id}
        template = AmiLaunchTemplate(stack, "Template", channel=channel, **options)
    group = autoscaling.AutoScalingGroup(
        stack, "Group", vpc=stack.vpc, launch_template=template, min_capacity=2, max_capacity=6
    )
    group.node.default_child.load_balancer_names = ["classic"]
    if not image:
        add_rollout(stack, channel, group)
    return stack


def test_a_group_keeps_its_hosts_even_if_it_is_pinned_during_a_wave(cloud, sandbox):
    sandbox.publish(ECS_AL2023, days_old=9)
    cloud.deploy(workers(cloud.app(), "Workers"))
    fleet = Fleet(sandbox, "Workers")
    hosts, settings, kept = fleet.hosts, fleet.settings, identities(sandbox, "Workers")
    fleet.release()
    fleet.run_until(lambda: fleet.settings["protected"])
    image = pin(sandbox, fleet.channel)
    fleet.run_until(lambda: fleet.settings == settings)
    fleet.run()
    assert sandbox.scale_out(fleet.group) == image
    assert hosts.items() < fleet.hosts.items()
    hosts, settings = fleet.hosts, fleet.settings

    cloud.deploy(workers(cloud.app(), "Workers", image=image))
    assert (fleet.hosts, fleet.settings) == (hosts, settings)
    assert identities(sandbox, "Workers") == kept
    assert_nothing_of_ours_is_left(sandbox, "Workers", fleet.group)
    assert sandbox.scale_out(fleet.group) == image


def test_a_group_with_a_real_image_id_keeps_the_image_that_the_channel_moved_to(cloud, sandbox):
    sandbox.publish(ECS_AL2023, days_old=9)
    cloud.deploy(workers(cloud.app(), "Real", real_image_id=True))
    fleet = Fleet(sandbox, "Real")
    moved_to = fleet.release()
    sandbox.invoke(sandbox.find("Real", "Function", "TemplateFollower"))
    fleet.reach("current")
    image = pin(sandbox, fleet.channel)
    assert sandbox.scale_out(fleet.group) == image == moved_to
    hosts, settings, kept = fleet.hosts, fleet.settings, identities(sandbox, "Real")

    cloud.deploy(workers(cloud.app(), "Real", image=image))
    assert (fleet.hosts, fleet.settings, identities(sandbox, "Real")) == (hosts, settings, kept)
    assert_nothing_of_ours_is_left(sandbox, "Real", fleet.group)
    assert sandbox.scale_out(fleet.group) == image


def test_a_retained_attachment_leaves_its_profile_on(cloud, sandbox):
    client = sandbox.aws("ec2")
    [host] = client.run_instances(ImageId=sandbox.publish(), MinCount=1, MaxCount=1)["Instances"]

    def deploy(*, attached, retain=False):
        stack = Stack(cloud.app(), "Profiles")
        profile = iam.InstanceProfile(stack, "Profile")
        if attached:
            attachment = InstanceProfileAttachment(
                stack, "Attachment", instance_profile=profile, instance_ids=[host["InstanceId"]]
            )
        if retain:
            RemovalPolicies.of(attachment).retain()
        cloud.deploy(stack)

    deploy(attached=True)
    deploy(attached=True, retain=True)
    deploy(attached=False)
    [reservation] = client.describe_instances(InstanceIds=[host["InstanceId"]])["Reservations"]
    profile = reservation["Instances"][0]["IamInstanceProfile"]["Arn"]
    assert profile.endswith(sandbox.find("Profiles", "InstanceProfile"))
