"""Class paths of Apache RocketMQ's servers and clients, fetched by Maven into target/."""

import threading
from pathlib import Path

from harness.project import TARGET, run_tool

ROCKETMQ_VERSION = "5.5.0"
_GRPC_CLIENT_VERSION = "5.2.0"

_POM = Path(__file__).with_name("pom.xml")
_BUILD_CLASS_PATH = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
# Clusters that start side by side may be the first to need a class path.
_FETCHING = threading.Lock()


def server_class_path(version: str = ROCKETMQ_VERSION) -> str:
    """The broker, and the name server, which brings the controller."""
    return _class_path("server", version)


def proxy_class_path() -> str:
    """The proxy, which serves gRPC for RocketMQ's brokers."""
    return _class_path("proxy", ROCKETMQ_VERSION)


def client_class_path(version: str = ROCKETMQ_VERSION) -> str:
    """The Java client, the admin library and mqadmin."""
    return _class_path("client", version)


def grpc_client_class_path() -> str:
    """The Java SDK for gRPC. Its classes clash with those of the other class paths."""
    return _class_path("grpc-client", _GRPC_CLIENT_VERSION)


def _class_path(profile: str, version: str) -> str:
    with _FETCHING:
        return _fetch(profile, version)


def _fetch(profile: str, version: str) -> str:
    cache = TARGET / "maven" / f"{profile}-{version}.classpath"
    if not _is_fresh(cache):
        cache.unlink(missing_ok=True)
        run_tool(
            [
                "mvn",
                "--batch-mode",
                "--quiet",
                f"--file={_POM}",
                f"--activate-profiles={profile}",
                f"-Drocketmq.version={version}",
                f"-Dmaven.repo.local={TARGET / 'maven' / 'repository'}",
                f"-Dmdep.outputFile={cache}",
                _BUILD_CLASS_PATH,
            ]
        )
    return cache.read_text()


def _is_fresh(cache: Path) -> bool:
    return (
        cache.exists()
        and cache.stat().st_mtime >= _POM.stat().st_mtime
        and all(Path(jar).exists() for jar in cache.read_text().split(":"))
    )
