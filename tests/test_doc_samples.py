"""A guide's whole app runs alone. A page's other Python runs in an app that has what it names."""

import os

import pytest
from aws_cdk import Duration, Environment, Stack
from aws_cdk import aws_autoscaling as autoscaling
from aws_cdk import aws_batch as batch
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk.assertions import Template
from constructs import Construct

import constructs_pkg
from tests.support.apps import Platform, warnings
from tests.support.docs import PAGES, samples
from tests.support.examples import build, stacks

WITH_PYTHON = [
    p for p in PAGES[2:] if p.stem not in ("reference", "tutorial") and samples(p, "python")
]


class Setting(dict):
    """Makes each thing when a sample first names it."""

    def __missing__(self, name):
        stack, types = self["stack"], [ec2.InstanceType("m7i.large")]
        code = lambda_.Code.from_inline("pass")

        def channel(**options):
            return stack.channel(f"Given{name}", **options)

        makers = {
            **dict.fromkeys(("types", "large"), lambda: types),
            "image": lambda: ec2.MachineImage.latest_amazon_linux2023(),
            "disk": lambda: ec2.BlockDeviceVolume.ebs(30),
            "role": lambda: iam.Role(stack, name, assumed_by=iam.AccountRootPrincipal()),
            "security_group": lambda: ec2.SecurityGroup(stack, name, vpc=stack.vpc),
            **dict.fromkeys(("old", "new"), lambda: iam.InstanceProfile(stack, name)),
            **dict.fromkeys(("dev", "channel"), channel),
            "hosts": lambda: stack.capacity(channel=self["channel"]),
            "group": lambda: self["hosts"].auto_scaling_group,
            "prod": lambda: channel(source=constructs_pkg.AmiSource.channel(self["dev"])),
            "topic": lambda: sns.Topic(stack, name),
            "queue": lambda: sqs.Queue(stack, name),
            "function": lambda: lambda_.Function(
                stack, name, runtime=lambda_.Runtime.PYTHON_3_13, handler="index.h", code=code
            ),
            "errors": lambda: cloudwatch.Metric(namespace="a", metric_name="b").create_alarm(
                stack, name, threshold=1, evaluation_periods=1
            ),
        }
        return self.setdefault(name, makers[name]())


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda path: path.name)
def test_the_samples_run_and_synthesize(page, tmp_path, monkeypatch):
    (tmp_path / "image").mkdir()
    (tmp_path / "image/main.pkr.hcl").write_text(*samples("packer.md", "hcl"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROUTES", "/routing/routes")
    apps = [sample for sample in samples(page, "python") if "app.synth()" in sample]
    parts = [sample for sample in samples(page, "python") if sample not in apps]
    for sample in apps:
        run_alone(sample, tmp_path)
    if parts:
        run_in_a_setting(parts, page)


def run_alone(sample, folder):
    (folder / "app.py").write_text(sample, "utf-8")
    found = stacks(build(folder / "app.py"))
    assert all(Template.from_stack(stack).to_json()["Resources"] for stack in found)
    assert found
    assert "HostOs.AL2)" in sample or not any(map(warnings, found))


def run_in_a_setting(parts, page):
    stack = Platform()
    before = len(stack.node.root.node.find_all())
    names = Setting(stack=stack, vpc=stack.vpc, cluster=stack.cluster)
    exec("from constructs_pkg import *", {}, names)
    names.update(os=os, ec2=ec2, events=events, Duration=Duration, autoscaling=autoscaling)
    names.update(kms=kms, logs=logs, Stack=Stack, Environment=Environment, app=stack.node.root)
    names.update(Construct=Construct, batch=batch, ecs=ecs, iam=iam)
    if page.stem == "al2-to-al2023":  # On other pages, these are instance profiles.
        names.update(old=stack.capacity("Old"), new=stack.capacity("New"))
    for sample in parts:
        exec(sample, {}, names)
    Template.from_stack(stack)
    assert len(stack.node.root.node.find_all()) > before or page.stem == "testing"
