import re
import subprocess
import sys

import pytest

from sandbox.session import ROOT
from tests.support.docs import samples


@pytest.mark.slow
def test_everything_that_the_demo_says_is_true():
    result = subprocess.run(
        [sys.executable, "-m", "sandbox.demo"], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "All true" in result.stdout
    [excerpt] = samples(ROOT / "README.md", "text")
    assert without_ids(excerpt) in without_ids(result.stdout)


def without_ids(text):
    return re.sub(r"ami-\w+", "ami", text)
