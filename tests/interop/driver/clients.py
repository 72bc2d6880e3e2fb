"""The clients under test, and how the program that holds each one's cases is built."""

import hashlib
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from harness import ROOT, TARGET, client_class_path, java_command, run_tool

SOURCES = ROOT / "tests" / "interop"
OUTPUT = TARGET / "interop"
CERTIFICATES = OUTPUT / "certificates"
JAVA_VERSIONS = ("4.9.8", "5.5.0")
_LAST_WITH_ACL_COMMANDS = "5.2.0"
_CPP_WHEEL = "rocketmq==0.4.4"
GO_ENV = {
    "GOMODCACHE": str(TARGET / "go" / "mod"),
    "GOCACHE": str(TARGET / "go" / "build"),
    # Go makes its downloads read-only by default, which would break `cargo clean`.
    "GOFLAGS": "-modcacherw -buildvcs=false",
}

# These spend their time in mqadmin, a process that always speaks JSON, or waiting for the broker.
_MQADMIN = {
    *("mqadmin", "mqadmingroups", "mqadminlists", "mqadminservers", "mqadmintopics"),
    *("accounts", "controllers", "resets", "tls", "traces"),
}
_JSON_ONLY = {
    *_MQADMIN,
    *("addresses", "checklist", "crash", "failover", "popgroups", "slaves"),
    *("archive", "rates", "regions", "regionspop"),
}


@dataclass(frozen=True)
class Java:
    version: str
    header_form: Literal["JSON", "ROCKETMQ"]
    # Apogee's mqadmin takes the place of the official one, and must give the same results.
    own_mqadmin: bool = False

    @property
    def name(self) -> str:
        if self.own_mqadmin:
            return "mqadmin"
        return f"java-{self.version}" + ("" if self.header_form == "JSON" else "-binary")

    def runs(self, subject: str) -> bool:
        if self.own_mqadmin:
            return subject in _MQADMIN
        return self.header_form == "JSON" or subject not in _JSON_ONLY

    def apogee_only(self, subject: str) -> str:
        """Why RocketMQ cannot serve this client on a whole subject, if it cannot."""
        if self.header_form == "ROCKETMQ" and subject == "pop":
            return "a binary header cuts POP's request codes to 16 bits, which RocketMQ refuses"
        return ""

    def command(self, home: Path) -> list[str]:
        flags = [
            "-Xmx512m",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            f"-Drocketmq.serialize.type={self.header_form}",
            # With the tools on its class path, a 5.x client would otherwise keep no log.
            "-Drmq.logback.configurationFile=rmq.client.logback.xml",
            # Without the periodic rebalance, a notice that the broker fails to send fails a case.
            "-Drocketmq.client.rebalance.waitInterval=3600000",
            f"-Dmqadmin.own={self.own_mqadmin}",
            f"-Dcertificates={CERTIFICATES}",
            f"-Dacl.class.path={client_class_path(min(self.version, _LAST_WITH_ACL_COMMANDS))}",
        ]
        class_path = f"{build_java(self.version)}:{client_class_path(self.version)}"
        return java_command(class_path, "interop.Main", home, flags)


@dataclass(frozen=True)
class Go:
    name: str = "go"

    def runs(self, _subject: str) -> bool:
        return True

    def apogee_only(self, _subject: str) -> str:
        return ""

    def command(self, _home: Path) -> list[str]:
        return [str(build_go())]


@dataclass(frozen=True)
class Cpp:
    name: str = "cpp"

    def runs(self, _subject: str) -> bool:
        return True

    def apogee_only(self, _subject: str) -> str:
        return ""

    def command(self, _home: Path) -> list[str]:
        return [str(install_cpp()), str(SOURCES / "cpp" / "cases.py")]


Client = Java | Go | Cpp

_ALL: list[Client] = [
    *(Java(version, "JSON") for version in JAVA_VERSIONS),
    *(Java(version, "ROCKETMQ") for version in JAVA_VERSIONS),
    Java(JAVA_VERSIONS[-1], "JSON", own_mqadmin=True),
    Go(),
    Cpp(),
]
CLIENTS = {client.name: client for client in _ALL}


@cache
def build_java(version: str) -> Path:
    """Compiles the cases against one version of the client; returns the folder of classes."""
    folders = [SOURCES / "java" / "src", SOURCES / "java" / f"v{version.partition('.')[0]}"]
    sources = sorted(source for folder in folders for source in folder.rglob("*.java"))
    # Named for its sources, so that a run never replaces the classes under another.
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    classes = OUTPUT / "classes" / f"{version}-{digest[:12]}"
    if not classes.exists():
        unfinished = classes.with_name(f"{classes.name}.part")
        javac(sources, version, unfinished)
        unfinished.rename(classes)
    return classes


def javac(sources: list[Path], version: str, classes: Path) -> None:
    shutil.rmtree(classes, ignore_errors=True)
    options = ["-Xlint:all", "-Werror", "-proc:none", "-encoding", "UTF-8"]
    run_tool(["javac", *options, "-cp", client_class_path(version), "-d", classes, *sources])


@cache
def build_go() -> Path:
    binary = OUTPUT / "go-cases"
    run_tool(["go", "build", "-o", binary, "."], cwd=SOURCES / "go", env=GO_ENV)
    return binary


@cache
def install_cpp() -> Path:
    """Returns a Python that has the C++ client."""
    python = OUTPUT / "cpp" / "bin" / "python"
    if not python.with_name("pip").exists():
        run_tool([sys.executable, "-m", "venv", OUTPUT / "cpp"])
    run_tool([python, "-m", "pip", "install", "--quiet", _CPP_WHEEL])
    return python
