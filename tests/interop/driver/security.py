"""Clusters that check who calls."""

import threading
from functools import cache

from driver.clients import CERTIFICATES
from harness import Cluster, run_tool

# The cases know these accounts. A secret of digits must stay text.
_ACCOUNTS = """\
accounts:
- accessKey: operator
  secretKey: 012345678
  admin: true
- accessKey: shop-app
  secretKey: 012345678
  defaultTopicPerm: PUB|SUB
  defaultGroupPerm: SUB
- accessKey: observer
  secretKey: 012345678
  defaultTopicPerm: SUB
  defaultGroupPerm: SUB
- accessKey: doorbell
  secretKey: 012345678
  defaultTopicPerm: PUB
"""
_TOOLS = 'accessKey: operator\nsecretKey: "012345678"\n'
_MAKING = threading.Lock()


def with_acl(cluster: Cluster) -> None:
    cluster.keys = {"aclEnable": True}
    cluster.files = {"conf/plain_acl.yml": _ACCOUNTS, "conf/tools.yml": _TOOLS}


def with_tls(cluster: Cluster) -> None:
    with _MAKING:
        _make_certificates()
    cluster.keys = {"tls.server.mode": "enforcing", "tls.server.need.client.auth": "require"}
    for side in ("server", "client"):
        files = {"certPath": "node.pem", "keyPath": "node.key", "trustCertPath": "authority.pem"}
        paths = {f"tls.{side}.{key}": str(CERTIFICATES / name) for key, name in files.items()}
        cluster.keys = {**cluster.keys, **paths}


@cache
def _make_certificates() -> None:
    CERTIFICATES.mkdir(parents=True, exist_ok=True)
    signed = ["-CA", "authority.pem", "-CAkey", "authority.key"]
    signed += ["-addext", "basicConstraints=CA:FALSE"]
    for name, how in {"authority": [], "stranger": [], "node": signed, "client": signed}.items():
        new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", f"/CN={name}"]
        run_tool([*new, "-keyout", f"{name}.key", "-out", f"{name}.pem", *how], cwd=CERTIFICATES)
