import re
import sys
from contextlib import ExitStack

import boto3

from . import story
from .trial import Trial

account, session = "".join(sys.argv[1:]), boto3.Session()
if not re.fullmatch(r"\d{12}", account) or not session.region_name:
    sys.exit(
        "Name the account and Region: AWS_DEFAULT_REGION=... make test-live ACCOUNT=<12 digits>"
    )
if (actual := session.client("sts").get_caller_identity()["Account"]) != account:
    sys.exit(f"Your credentials are for {actual}, not {account}. Nothing was created.")
print(
    f"This creates a VPC with a NAT gateway, some t3.small hosts and five images in {account}, "
    f"{session.region_name}, and then deletes them. The Region needs `cdk bootstrap`.\n"
    "Type yes to go on:",
    flush=True,
)
if sys.stdin.readline().strip() != "yes":
    sys.exit("Nothing was created.")
with ExitStack() as cleanup:
    trial = Trial(session, cleanup)
    print(
        f"If this is killed or cannot clean up, delete the stack {trial.name}, the parameter "
        f"/{trial.name}/vendor, and the images {trial.name}-* with their snapshots.",
        flush=True,
    )
    story.follow(trial)
    story.change(trial)
print("All true, and cleaned up.")
