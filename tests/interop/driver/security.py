"""Clusters that check who calls."""

from harness import Cluster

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
"""
_TOOLS = 'accessKey: operator\nsecretKey: "012345678"\n'


def with_acl(cluster: Cluster) -> None:
    cluster.keys = {"aclEnable": True}
    cluster.files = {"conf/plain_acl.yml": _ACCOUNTS, "conf/tools.yml": _TOOLS}
