"""A QEMU guest with real systemd, cloud-init and Docker. It has no network device."""

import json
import select
import subprocess
import time

from sandbox.session import TOOLS
from tests.hosts.machine import INTERNET, METADATA, TASK_CREDENTIALS
from tests.support.needs import need, program

BUILT = TOOLS / "guest"
PATIENCE_SECONDS = 600
KERNEL = "root=/dev/vda rw console=ttyS0 quiet apparmor=0 mitigations=off"
PROBE = f"probe.sh {' '.join(METADATA)} {INTERNET} {TASK_CREDENTIALS}"


class Guest:
    """`docker` says whether it starts `early` or `late`: before user data, or after it."""

    def __init__(self, folder, user_data, docker="early"):
        need((BUILT / "disk").exists(), "the guest that `make test-boot` builds")
        self._console, root = folder / "console.log", BUILT / "root"
        (folder / "user-data").write_bytes(user_data.encode().ljust(16384, b"\0"))
        identity = "ec2e1916-9099-7caf-fd21-012345abcdef"  # By this, cloud-init knows EC2.
        options = [
            ("-nic", "none"),
            ("-display", "none"),
            ("-accel", "tcg"),
            ("-m", "2G"),
            ("-smbios", f"type=1,uuid={identity},serial={identity}"),
            ("-kernel", root / "vmlinuz"),
            ("-initrd", root / "initrd.img"),
            ("-append", f"{KERNEL} systemd.wants=docker-{docker}.service"),
            ("-drive", f"file={BUILT}/disk,if=virtio,format=raw,snapshot=on"),
            ("-drive", f"file={folder}/user-data,if=virtio,format=raw"),
            ("-device", "virtio-rng-pci"),
            ("-serial", f"file:{self._console}"),
            ("-serial", "stdio"),
        ]
        command = [program("qemu-system-x86_64"), "-nodefaults", *sum(options, ())]
        self._qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        try:
            assert self._read() == "booted"
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._qemu.kill()
        self._qemu.communicate()

    @property
    def console(self):
        return self._console.read_text(errors="replace")

    def _read(self):
        assert select.select([self._qemu.stdout], [], [], PATIENCE_SECONDS)[0], self.console
        return json.loads(self._qemu.stdout.readline())

    def run(self, script, check=True):
        self._qemu.stdin.write(json.dumps(script).encode() + b"\n")
        self._qemu.stdin.flush()
        status, output, errors = self._read()
        assert not check or status == 0, output + errors
        return output.strip()

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.run(f"if {condition}; then echo true; fi"):
            assert time.monotonic() < deadline, f"{condition}\n{self.run('systemctl list-jobs')}"
            time.sleep(3)

    def finish_booting(self):
        """It fails on a deadlock, and on a cycle that systemd broke by dropping a job."""
        self.wait_for("systemctl is-active --quiet multi-user.target cloud-init.target")
        self.wait_for("[[ $(systemctl is-system-running) =~ running|degraded ]]")
        assert "ordering cycle" not in self.run("journalctl --boot _PID=1")

    def reboot(self):
        self.run("systemctl --no-block reboot")
        assert self._read() == "booted"
        self.finish_booting()

    def prepare_containers(self):
        self.run(
            "docker import /opt/test/container.tar probe\n"
            "docker network create --ipv6 --subnet fd01:3::/64 custom"
        )

    def reachable(self, network):
        """From a new container."""
        return set(self.run(f"docker run --rm --network {network} probe {PROBE}").split())

    def joined(self):
        """The cluster, for each start of the agent."""
        return self.run("cat /var/log/joined", check=False).split()
