# Read when aclEnable=true, and again whenever it changes. See docs/security.md.

# These may do anything, unsigned. List the cluster's own hosts, or give them conf/tools.yml.
globalWhiteRemoteAddresses:
# - 10.0.0.{11,12,13}

accounts:
# - accessKey: operator
#   secretKey:            # 7 characters or more, such as the output of: openssl rand -hex 16
#   admin: true
# - accessKey: shop-app
#   secretKey:
#   defaultTopicPerm: DENY
#   defaultGroupPerm: DENY
#   topicPerms:
#   - orders=PUB|SUB
#   groupPerms:
#   - billing=SUB
