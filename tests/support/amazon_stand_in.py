#!/usr/bin/env python3
"""Stands in for Packer with its Amazon plugin, which cannot be installed offline.

It makes the plugin's main calls, and prints the plugin's lines. The parameter `/plan` directs it.
"""

import json
import os
import sys
import time
import uuid
from pathlib import Path

import boto3


def say(text, level="say"):
    print(f"1,,ui,{level},{text}", flush=True)


def temporary_profile(label):
    iam, name = boto3.client("iam"), f"packer-{uuid.uuid4()}"

    def document(**statement):
        return json.dumps(
            {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]}
        )

    say(f"==> {label}: Creating temporary instance profile for this instance: {name}")
    iam.create_instance_profile(InstanceProfileName=name)
    trust = document(Action="sts:AssumeRole", Principal={"Service": "ec2.amazonaws.com"})
    iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)
    policy = document(Action="s3:GetObject", Resource="*")
    iam.put_role_policy(RoleName=name, PolicyName=name, PolicyDocument=policy)
    iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
    return name


def build(label, base, fate):
    ec2, name, parent = boto3.client("ec2"), f"packer_{uuid.uuid4()}", os.getppid()
    say(f"==> {label}: Creating temporary keypair: {name}")
    ec2.create_key_pair(KeyName=name)
    say(f"==> {label}: Creating temporary security group for this instance: {name}")
    group = ec2.create_security_group(GroupName=name, Description="Temporary group for Packer")
    profile = {"Name": os.environ["PKR_VAR_freshfleet_instance_profile"]}  # noqa: SIM112
    if fate == "hang unannounced":
        profile = {"Name": temporary_profile(label)}
    reply = ec2.run_instances(
        ImageId=base, MinCount=1, MaxCount=1, KeyName=name, IamInstanceProfile=profile
    )
    host = reply["Instances"][0]["InstanceId"]
    if fate != "hang unannounced":
        say(f"    {label}: Instance ID: {host}", "message")
    while fate.startswith("hang"):
        if os.getppid() != parent:  # CodeBuild would have taken the whole container.
            sys.exit(1)
        time.sleep(0.1)
    if fate == "ok":
        image = ec2.create_image(InstanceId=host, Name=name)["ImageId"]
        print(f"1,{label},artifact,0,id,{ec2.meta.region_name}:{image}", flush=True)
    else:
        say(f"--> {label}: {fate}", "error")
    ec2.terminate_instances(InstanceIds=[host])
    ec2.delete_security_group(GroupId=group["GroupId"])
    ec2.delete_key_pair(KeyName=name)
    return fate == "ok"


if sys.argv[2] == "build":
    given = json.loads(Path(sys.argv[-2].removeprefix("-var-file=")).read_text())
    say(f"given {json.dumps(given)}".replace(",", "%!(PACKER_COMMA)"))
    fates = json.loads(boto3.client("ssm").get_parameter(Name="/plan")["Parameter"]["Value"])
    results = [build(f"amazon-ebs.{key}", given[f"base_{key}"], fates[key]) for key in fates]
    sys.exit(not all(results))
