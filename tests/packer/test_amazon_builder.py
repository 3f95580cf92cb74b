"""The real amazon-ebs builder, which Debian's Packer 1.6 has built in, under the build's own role.

It has no host to connect to, so nothing is provisioned.
"""

import json
import subprocess

import pytest
from aws_cdk import Stack

from constructs_pkg import AmiChannel, HostOs, PackerBuild
from sandbox.session import ACCOUNT, REGION, TOOLS
from tests.support.docs import samples
from tests.support.mirror import OFFLINE, serving
from tests.support.needs import need

pytestmark = pytest.mark.long

OLD_PACKER = TOOLS / "old-packer/usr/bin/packer"
COMMON = f"""
  region                     = "{REGION}"
  source_ami                 = var.base
  instance_type              = "m7i.large"
  communicator               = "none"
  skip_credential_validation = true
  skip_metadata_api_check    = true
  tags                       = {{ Team = "web" }}
"""
HCL = """
variable "name" {}
variable "base" {}
locals { common = { Purpose = "build" } }

source "amazon-ebs" "encrypted" {
  COMMON
  ami_name     = "${var.name}-encrypted"
  run_tags     = merge(local.common, { Name = "builder" })
  encrypt_boot = true
  ami_regions  = ["eu-west-1"]
}

source "amazon-ebs" "shared" { # This comment has a }
  COMMON
  ami_name       = "${var.name}-shared"
  ami_users      = ["999999999999"]
  snapshot_users = ["999999999999"]
  run_tag {
    key   = "Purpose"
    value = "build"
  }
}

source "amazon-ebs" "spot" {
  COMMON
  ami_name   = "${var.name}-spot"
  spot_price = "auto"
  run_tags   = local.common
}

source "amazon-ebssurrogate" "surrogate" {
  COMMON
  ami_name                = "${var.name}-surrogate"
  ami_virtualization_type = "hvm"
  launch_block_device_mappings {
    device_name           = "/dev/xvda"
    volume_size           = 30
    delete_on_termination = true
  }
  ami_root_device {
    source_device_name = "/dev/xvda"
    device_name        = "/dev/xvda"
  }
}

build {
  sources = [
    "amazon-ebs.encrypted", "amazon-ebs.shared", "amazon-ebs.spot", "amazon-ebssurrogate.surrogate"
  ]
}
""".replace("COMMON", COMMON)


@pytest.fixture
def stack(cloud, sandbox, tmp_path_factory):
    need(OLD_PACKER.exists(), "make .tools/old-packer/installed")
    root = tmp_path_factory.mktemp("repository")
    builder = {
        "type": "amazon-ebs",
        "region": REGION,
        "ami_name": "{{user `name`}}",
        "instance_type": "m7i.large",
        "source_ami_filter": {"filters": {"name": "{{user `base`}}"}, "owners": ["amazon"]},
        "communicator": "none",
        "tags": {"Team": "web"},
        "run_tags": {"Purpose": "build"},
        "custom_endpoint_ec2": sandbox.environment["AWS_ENDPOINT_URL"],
        "skip_credential_validation": True,
        "skip_metadata_api_check": True,
    }
    template = {"variables": {"name": None, "base": None}, "builders": [builder]}
    (root / "images").mkdir()
    (root / "images/web.json").write_text(json.dumps(template))

    (root / "images/web.pkr.hcl").write_text(HCL)

    def make(name, base, template="images/web.json", source="amazon-ebs"):
        made = Stack(cloud.app(), name)
        build = PackerBuild(
            made,
            "Build",
            directory=root,
            template=template,
            variables={"base": base},
            computed_variables={"name": "date +web-%s"},
            environment=OFFLINE,
            mirror=mirror.url,
            packer_version="1.6.6",
            packer_sha256=packer.sha256,
        )
        images = build.source(source, os=HostOs.AL2023)
        AmiChannel(made, "Ami", source=images, parameter_name=f"/{name}")
        return made

    with serving(tmp_path_factory.mktemp("mirror")) as mirror:
        packer = mirror.add_packer(OLD_PACKER, "packer/1.6.6/packer_1.6.6_linux_amd64.zip")
        yield make


def test_its_image_reaches_the_channel_and_nothing_is_left_running(stack, cloud, sandbox):
    sandbox.publish(name="base-1")
    cloud.deploy(stack("Real", "base-*"))
    ec2 = sandbox.aws("ec2")
    [image] = ec2.describe_images(ImageIds=[sandbox.value("/Real")])["Images"]
    assert image["Name"].startswith("web-")
    assert {"Key": "Team", "Value": "web"} in image["Tags"]
    assert not [item for item in sandbox.inventory() if item.startswith("ec2: i-")]


def test_copied_shared_spot_and_registered_images_are_the_builds_own(stack, cloud, sandbox):
    for region in (REGION, "eu-west-1"):
        sandbox.control.end_copies(region, "available")
    cloud.deploy(stack("Many", sandbox.publish(), "images/web.pkr.hcl", "surrogate"))
    ours = [{"Name": "tag:freshfleet-made-by", "Values": ["Many-Build"]}]

    def made(place):
        images = place.aws("ec2").describe_images(Owners=["self"], Filters=ours)["Images"]
        for image in images:
            assert {"Team", "freshfleet:offer"} <= {tag["Key"] for tag in image["Tags"]}
        return sorted(image["Name"].rpartition("-")[2] for image in images)

    assert made(sandbox) == ["encrypted", "shared", "spot", "surrogate"]
    assert made(sandbox.at(ACCOUNT, "eu-west-1")) == ["encrypted"]
    assert not [item for item in sandbox.inventory() if item.startswith("ec2: i-")]


def test_a_filter_that_matches_nothing_is_named(stack, cloud):
    output = " ".join(cloud.fail_to_deploy(stack("Unmatched", "no-such-*")).split())
    assert "No image matched the source filter" in output
    assert "no-such-*" in output


def test_the_guides_template_is_valid(sandbox, tmp_path):
    need(OLD_PACKER.exists(), "make .tools/old-packer/installed")
    (tmp_path / "main.pkr.hcl").write_text(*samples("packer.md", "hcl"))
    command, environment = [OLD_PACKER, "validate", tmp_path], {**sandbox.environment, **OFFLINE}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
