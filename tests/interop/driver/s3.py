"""SeaweedFS as an S3 server on loopback."""

import json
import os
import shutil
import subprocess
import threading
import time
import urllib.request
from functools import cache
from pathlib import Path

from driver.clients import OUTPUT
from harness import Cluster, Config, HarnessError, run_tool
from harness.ports import LOOPBACK, free_port

_INSTALLING = threading.Lock()
_PACKAGE = "seaweedfs=4.18"
_BUCKET = "messages"
_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "archiver", "AWS_SECRET_ACCESS_KEY": "archiver-secret"}
_START_SECONDS = 120


class S3:
    """It keeps its ports and its objects from one start to the next."""

    def __init__(self, cluster: Cluster) -> None:
        self._home = cluster.folder / "s3"
        self._ports = {part: free_port([1]) for part in ("master", "volume", "filer", "s3")}
        self._process: subprocess.Popen[bytes] | None = None
        # Without credentials a broker would ask a cloud's metadata address for them.
        cluster.environment = {**_CREDENTIALS, "NO_PROXY": LOOPBACK}
        cluster.on_exit.callback(self.kill)
        self.start()

    @property
    def broker_keys(self) -> Config:
        endpoint = f"http://{LOOPBACK}:{self._ports['s3']}"
        return {"archiveUrl": f"s3://{_BUCKET}/shared/prefix", "archiveEndpoint": endpoint}

    def start(self) -> None:
        self._home.mkdir(parents=True, exist_ok=True)
        keys = dict(zip(("accessKey", "secretKey"), _CREDENTIALS.values(), strict=True))
        identity = {"name": "broker", "credentials": [keys], "actions": ["Admin"]}
        (self._home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = [f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-dir=.", "-master.telemetry=false"]
        flags += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
        flags += ["-master.electionTimeout=1s", "-volume.minFreeSpace=0", "-volume.max=32"]
        for part, port in self._ports.items():
            flags += [f"-{part}.port={port}", f"-{part}.port.grpc={port + 1}"]
        with (self._home / "output.log").open("ab") as log:
            self._process = subprocess.Popen(
                [_weed(), "server", *flags],
                cwd=self._home,
                env={"PATH": os.defpath, "HOME": str(self._home)},
                stdout=log,
                stderr=log,
            )
        self._create_bucket()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _create_bucket(self) -> None:
        """A bucket is a folder of the filer, so a file in it makes one."""
        url = f"http://{LOOPBACK}:{self._ports['filer']}/buckets/{_BUCKET}/ready"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + _START_SECONDS
        while True:
            try:
                with opener.open(urllib.request.Request(url, b"x", method="PUT"), timeout=30):
                    return
            except OSError as error:
                if time.monotonic() > deadline:
                    raise HarnessError(f"SeaweedFS did not start; see {self._home}") from error
                time.sleep(0.2)


@cache
def _weed() -> Path:
    if found := shutil.which("weed"):
        return Path(found)
    prefix = OUTPUT / "seaweedfs"
    with _INSTALLING:
        if not (prefix / "bin" / "weed").exists():
            create = ["micromamba", "create", "-y", "-q", "-c", "conda-forge"]
            run_tool([*create, "-p", prefix, _PACKAGE])
    return prefix / "bin" / "weed"
