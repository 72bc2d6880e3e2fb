"""The two systems that can play the server's part, and how each one's programs are launched."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

from harness.maven import ROCKETMQ_VERSION, proxy_class_path, server_class_path
from harness.project import TARGET, HarnessError, run_tool

Program = Literal["mqnamesrv", "mqbroker", "mqcontroller", "mqproxy"]

# RocketMQ reaches into these packages to unmap files.
_OPENED_PACKAGES = ("java.nio", "sun.nio.ch", "jdk.internal.ref", "java.lang")
_MAIN_CLASSES: dict[Program, str] = {
    "mqnamesrv": "org.apache.rocketmq.namesrv.NamesrvStartup",
    "mqbroker": "org.apache.rocketmq.broker.BrokerStartup",
    "mqcontroller": "org.apache.rocketmq.controller.ControllerStartup",
    "mqproxy": "org.apache.rocketmq.proxy.ProxyStartup",
}


def java_command(class_path: str, main: str, home: Path, flags: Sequence[str] = ()) -> list[str]:
    """Runs a class that uses RocketMQ's jars, with their logs and data kept under `home`."""
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED_PACKAGES]
    return ["java", *opens, f"-Duser.home={home}", *flags, "-cp", class_path, main]


@dataclass(frozen=True)
class Apogee:
    """Our binaries, in `bin_dir`."""

    name: ClassVar[str] = "apogee"
    bin_dir: Path

    @classmethod
    def build(cls) -> Self:
        """Builds the release binaries."""
        run_tool(["cargo", "build", "--release"])
        return cls(TARGET / "release")

    def command(self, program: Program, _home: Path) -> list[str]:
        binary = self.bin_dir.resolve() / program
        if not binary.is_file():
            raise HarnessError(f"there is no {program} in {self.bin_dir}")
        return [str(binary)]


@dataclass(frozen=True)
class RocketMQ:
    """Apache RocketMQ, with these JVM flags. A controller gets those of a name server."""

    name: ClassVar[str] = "rocketmq"
    broker_flags: Sequence[str] = ("-Xmx1g",)
    namesrv_flags: Sequence[str] = ("-Xmx256m",)
    proxy_flags: Sequence[str] = ("-Xmx1g",)
    version: str = ROCKETMQ_VERSION

    @classmethod
    def small(cls, version: str = ROCKETMQ_VERSION, flags: Sequence[str] = ()) -> Self:
        """For tests: it starts sooner, and runs slower."""
        quick = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", *flags)
        plain = (*quick, "-Dtls.server.mode=disabled")
        return cls(("-Xmx1g", *plain), ("-Xmx256m", *plain), ("-Xmx512m", *quick), version)

    def command(self, program: Program, home: Path) -> list[str]:
        if program == "mqproxy":
            return java_command(proxy_class_path(), _MAIN_CLASSES[program], home, self.proxy_flags)
        flags = self.broker_flags if program == "mqbroker" else self.namesrv_flags
        if self.version.startswith("4."):  # It does not start without this file.
            (home / "conf").mkdir(parents=True, exist_ok=True)
            (home / "conf" / f"logback_{program[2:]}.xml").write_text("<configuration/>")
        return java_command(server_class_path(self.version), _MAIN_CLASSES[program], home, flags)


System = Apogee | RocketMQ
