"""The steps of docs/migration.md for a group that is already deployed, while its hosts run."""

import pytest
from aws_cdk import Duration, RemovalPolicies
from aws_cdk import aws_autoscaling as autoscaling
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam

from constructs_pkg import AmiLaunchTemplate, AmiUpdater, FleetRollout
from sandbox.session import ECS_AL2023, REGION
from tests.ecs.test_migration import FLAGS
from tests.rollout.fleet import Fleet
from tests.support.apps import LARGE, Platform

pytestmark = pytest.mark.long


def host_options(stack):
    return {
        "instance_type": LARGE,
        "role": iam.Role(stack, "HostRole", assumed_by=iam.ServicePrincipal("ec2.amazonaws.com")),
        "security_group": ec2.SecurityGroup(stack, "HostSecurityGroup", vpc=stack.vpc),
    }


def add_group(stack, **options):
    group = autoscaling.AutoScalingGroup(stack, "Group", vpc=stack.vpc, min_capacity=2, **options)
    group.node.default_child.load_balancer_names = ["classic"]
    return group


def stock(app, image, *, retain):
    stack = Platform(app, "Web")
    machine_image = ec2.MachineImage.generic_linux({REGION: image})
    group = add_group(stack, machine_image=machine_image, **host_options(stack))
    if retain:
        RemovalPolicies.of(group.node.find_child("InstanceProfile")).retain()
    return stack


def on_a_channel(app, *, dry_run):
    stack = Platform(app, "Web")
    channel = stack.channel(parameter_name="/Web")
    AmiUpdater(stack, "Updater", channel=channel)
    template = AmiLaunchTemplate(stack, "Template", channel=channel, **host_options(stack))
    group = add_group(stack, launch_template=template)
    options = {"dry_run": dry_run, "bake_time": Duration.minutes(3)}
    FleetRollout(stack, "Rollout", channel=channel, auto_scaling_group=group, **options)
    return stack


def test_a_stock_group_keeps_its_hosts_and_their_profile_until_it_is_rolled(cloud, sandbox):
    old_image = sandbox.publish(days_old=90)
    sandbox.publish(ECS_AL2023, days_old=9)
    for retain in (False, True):
        cloud.deploy(stock(cloud.app(context=FLAGS), old_image, retain=retain))
    group = sandbox.find("Web", "AutoScalingGroup")
    profile = sandbox.find("Web", "InstanceProfile")
    role = sandbox.find("Web", "Role", "HostRole")
    hosts = sandbox.hosts(group)
    assert list(hosts.values()) == [old_image] * 2

    cloud.deploy(on_a_channel(cloud.app(context=FLAGS), dry_run=True))
    fleet = Fleet(sandbox, "Web")
    assert (fleet.group, fleet.hosts) == (group, hosts)
    kept = sandbox.aws("iam").get_instance_profile(InstanceProfileName=profile)["InstanceProfile"]
    assert [each["RoleName"] for each in kept["Roles"]] == [role]
    status = sandbox.freshfleet("status", fleet.channel).stdout
    assert all(host in status for host in hosts)

    cloud.deploy(on_a_channel(cloud.app(context=FLAGS), dry_run=False))
    fleet.reach("current")
    assert fleet.images == [fleet.image] * 2
