"""Runs each script that comes over the serial line, and answers with its status and output."""

import json
import subprocess
import sys

print('"booted"', flush=True)
for line in sys.stdin:
    result = subprocess.run(
        ["bash", "-ec", json.loads(line)], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    print(json.dumps([result.returncode, result.stdout, result.stderr]), flush=True)
