"""The clients under test, and how the program that holds each one's cases is built."""

import hashlib
import shutil
import sys
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from harness import ROOT, TARGET, client_class_path, grpc_client_class_path, java_command, run_tool

SOURCES = ROOT / "tests" / "interop"
OUTPUT = TARGET / "interop"
CERTIFICATES = OUTPUT / "certificates"
JAVA_VERSIONS = ("4.9.8", "5.5.0")
_LAST_WITH_ACL_COMMANDS = "5.2.0"
_CPP_WHEEL = "rocketmq==0.4.4"
_PYTHON_SDK = "rocketmq-python-client==5.1.2"
_NODE_SDK = "rocketmq-client-nodejs@1.0.8"
_SMALL_JVM = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
# Cases that run side by side may be the first to need the remoting client.
_COMPILING = threading.Lock()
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
    *("archive", "dashboard", "migration", "rates", "regions", "regionspop", "scaling"),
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

    def command(self, home: Path, main: str = "interop.Main") -> list[str]:
        flags = [
            *_SMALL_JVM,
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
        return java_command(class_path, main, home, flags)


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
        return [str(_python_with("cpp", _CPP_WHEEL)), str(SOURCES / "cpp" / "cases.py")]


@dataclass(frozen=True)
class Grpc:
    """An SDK for gRPC. Its cases have Apogee's mqadmin, whichever the server is."""

    language: Literal["java", "python", "node"]

    @property
    def name(self) -> str:
        return f"grpc-{self.language}"

    def runs(self, _subject: str) -> bool:
        return True

    def apogee_only(self, _subject: str) -> str:
        return ""

    def command(self, home: Path) -> list[str]:
        match self.language:
            case "java":
                class_path = f"{build_grpc_java()}:{grpc_client_class_path()}"
                return java_command(class_path, "interop.Main", home, _SMALL_JVM)
            case "python":
                python = _python_with("python", _PYTHON_SDK)
                return [str(python), str(SOURCES / "python" / "grpc_cases.py")]
            case "node":
                main = SOURCES / "node" / "main.js"
                return ["env", f"NODE_PATH={_node_modules()}", "node", str(main)]


Client = Java | Go | Cpp | Grpc

_ALL: list[Client] = [
    *(Java(version, "JSON") for version in JAVA_VERSIONS),
    *(Java(version, "ROCKETMQ") for version in JAVA_VERSIONS),
    Java(JAVA_VERSIONS[-1], "JSON", own_mqadmin=True),
    Go(),
    Cpp(),
    Grpc("java"),
    Grpc("python"),
    Grpc("node"),
]
CLIENTS = {client.name: client for client in _ALL}


@cache
def build_java(version: str) -> Path:
    """Compiles the cases against one version of the client; returns the folder of classes."""
    folders = ["src", f"v{version.partition('.')[0]}"]
    return _compile(version, folders, client_class_path(version))


@cache
def build_grpc_java() -> Path:
    return _compile("grpc", ["grpc"], grpc_client_class_path())


def _compile(name: str, folders: list[str], class_path: str) -> Path:
    roots = [SOURCES / "java" / folder for folder in ["common", *folders]]
    sources = sorted(source for root in roots for source in root.rglob("*.java"))
    # Named for its sources, so that a run never replaces the classes under another.
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    classes = OUTPUT / "classes" / f"{name}-{digest[:12]}"
    with _COMPILING:
        if not classes.exists():
            unfinished = classes.with_name(f"{classes.name}.part")
            javac(sources, class_path, unfinished)
            unfinished.rename(classes)
    return classes


def javac(sources: list[Path], class_path: str, classes: Path) -> None:
    shutil.rmtree(classes, ignore_errors=True)
    options = ["-Xlint:all", "-Werror", "-proc:none", "-encoding", "UTF-8"]
    run_tool(["javac", *options, "-cp", class_path, "-d", classes, *sources])


@cache
def build_go() -> Path:
    binary = OUTPUT / "go-cases"
    run_tool(["go", "build", "-o", binary, "."], cwd=SOURCES / "go", env=GO_ENV)
    return binary


@cache
def _python_with(name: str, requirement: str) -> Path:
    python = OUTPUT / name / "bin" / "python"
    if not python.with_name("pip").exists():
        run_tool([sys.executable, "-m", "venv", OUTPUT / name])
    run_tool([python, "-m", "pip", "install", "--quiet", "--no-compile", requirement])
    return python


@cache
def _node_modules() -> Path:
    prefix = OUTPUT / "node"
    options = ["--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", "--save-exact"]
    run_tool(["npm", "install", "--prefix", prefix, *options, _NODE_SDK])
    return prefix / "node_modules"
