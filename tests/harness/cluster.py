"""Name servers, controllers, brokers and RocketMQ's proxy as child processes."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from harness.gateway import Gateway
from harness.ports import LOOPBACK, free_port
from harness.project import HarnessError
from harness.systems import Apogee, Program, System

Config = Mapping[str, str | int | bool]

_START_SECONDS = 120
_STOP_SECONDS = 60
_VIP_PORT, _HA_PORT = -2, 1


class Server:
    """One process of a cluster. It keeps its folder and its port from one start to the next."""

    _ready = b"boot success"
    _port_key = "listenPort"

    def __init__(self, system: System, program: Program, home: Path, config: Config) -> None:
        self.system = system  # Another may take its place at the next start.
        self.home = home
        self.config = dict(config)  # Written anew at each start.
        self.environment: Mapping[str, str] = {}
        self.address = f"{LOOPBACK}:{config[self._port_key]}"
        self.log = home / "output.log"
        self._program = program
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def crashed(self) -> bool:
        """Whether the process has ended without `kill` or `stop`."""
        return self._process is not None and not self.running

    @property
    def pid(self) -> int:
        if self._process is None:
            raise HarnessError(f"{self.home.name} is not running")
        return self._process.pid

    def start(self) -> None:
        """Starts the process and waits until it says that it serves."""
        self._await_ready(self.launch())

    def launch(self) -> int:
        """Only starts the process. Returns where its output begins in `log`."""
        if self.running:
            raise HarnessError(f"{self.home.name} is already running")
        self.home.mkdir(parents=True, exist_ok=True)
        arguments = self._write_config()
        env = {**os.environ, **self.environment, "ROCKETMQ_HOME": str(self.home)}
        env.pop("NAMESRV_ADDR", None)
        with self.log.open("ab") as log:
            earlier_output = log.tell()
            self._process = subprocess.Popen(
                [*self.system.command(self._program, self.home), *arguments],
                cwd=self.home,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return earlier_output

    def kill(self) -> None:
        """Ends the process with SIGKILL."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def stop(self) -> None:
        """Asks the process to end with SIGTERM, and waits until it has."""
        if self._process is None:
            return
        self._process.terminate()
        self._process.send_signal(signal.SIGCONT)
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise HarnessError(f"{self.home.name} ignored SIGTERM; see {self.log}") from error
        finally:
            self.kill()

    def restart(self) -> None:
        """Stops and starts the process, which then has the present `config`."""
        self.stop()
        self.start()

    def pause(self) -> None:
        """Freezes the process with SIGSTOP. Its connections stay open, as on a host that hangs."""
        os.kill(self.pid, signal.SIGSTOP)
        # The signal is only on its way until every thread has stopped.
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def _write_config(self) -> list[str]:
        """Returns the arguments that name the file."""
        file = self.home / "server.conf"
        file.write_text(_properties(self.config))
        return ["-c", str(file)]

    def _await_ready(self, earlier_output: int) -> None:
        deadline = time.monotonic() + _START_SECONDS
        output = b""
        with self.log.open("rb") as log:
            log.seek(earlier_output)
            while self._ready not in output:
                if not self.running or time.monotonic() > deadline:
                    self.kill()
                    said = (output + log.read()).decode(errors="replace")
                    raise HarnessError(f"{self.home.name} did not start:\n{said}")
                time.sleep(0.005)
                output += log.read()


class _Proxy(Server):
    """RocketMQ's proxy. Its address is that for gRPC."""

    _ready = b"startup successfully"
    _port_key = "grpcServerPort"

    def _write_config(self) -> list[str]:
        file = self.home / "proxy.json"
        file.write_text(json.dumps(self.config))
        return ["-pc", str(file)]


class Cluster:
    """Servers of one system, each in a folder under `folder`. Leaving a `with` block kills them."""

    def __init__(self, system: System, folder: Path, grpc: bool = False) -> None:
        self.system = system
        # Whether the brokers started from now on are to serve gRPC: see `start_grpc`.
        self.grpc = grpc
        # For the servers started from now on: keys, files by their paths in each one's folder, and
        # variables.
        self.keys: Config = {}
        self.files: Mapping[str, str] = {}
        self.environment: Mapping[str, str] = {}
        # Ends what runs beside the servers.
        self.on_exit = ExitStack()
        self.folder = folder.resolve()
        self.namesrvs: list[Server] = []
        self.brokers: list[Server] = []
        self.proxies: list[Server] = []
        # Each with its address as a controller: a name server that holds one has two.
        self.controllers: dict[Server, str] = {}
        # Servers that start while there is one get a listener "outside" behind it.
        self.gateway: Gateway | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.on_exit.close()
        if self.gateway:
            self.gateway.close()

    @property
    def namesrv_addr(self) -> str:
        """All name servers, as `namesrvAddr` lists them."""
        return ";".join(namesrv.address for namesrv in self.namesrvs)

    @property
    def controller_addr(self) -> str:
        """All controllers, as `controllerAddr` lists them."""
        return ";".join(self.controllers.values())

    @property
    def servers(self) -> dict[str, Server]:
        """Every process, by the name of its folder."""
        servers = [*self.namesrvs, *self.controllers, *self.brokers, *self.proxies]
        return {server.home.name: server for server in servers}

    @property
    def grpc_endpoints(self) -> dict[str, str]:
        """By the name of each broker's folder, its address for gRPC: its own, or the proxy's."""
        if self.proxies:
            return {broker.home.name: self.proxies[0].address for broker in self.brokers}
        ports = {it.home.name: it.config.get("grpcServerPort") for it in self.brokers}
        return {name: f"{LOOPBACK}:{port}" for name, port in ports.items() if port}

    def start_namesrv(self, config: Config | None = None) -> Server:
        home = self.folder / f"namesrv-{len(self.namesrvs)}"
        defaults: Config = {
            "bindAddress": LOOPBACK,
            "listenPort": free_port(),
            "kvConfigPath": str(home / "kvConfig.json"),
        }
        if self.gateway:
            port = free_port()
            self.gateway.forward(home.name, port)
            defaults = {**defaults, "listenerPorts": f"outside:{port}"}
        namesrv = self._server("mqnamesrv", home, {**defaults, **(config or {})})
        self.namesrvs.append(namesrv)
        namesrv.start()
        return namesrv

    def start_controllers(self, count: int, in_namesrv: bool = False) -> None:
        """Starts the cluster's one Raft group, as processes or inside new name servers."""
        if self.controllers:
            raise HarnessError("the cluster already has its controllers")
        ports = [free_port() for _ in range(count)]
        peers = ";".join(f"n{index}-{LOOPBACK}:{port}" for index, port in enumerate(ports))
        for index, port in enumerate(ports):
            home = self.folder / f"controller-{index}"
            config: Config = {
                "controllerDLegerGroup": "controllers",
                "controllerDLegerPeers": peers,
                "controllerDLegerSelfId": f"n{index}",
                "controllerStorePath": str(home / "store"),
            }
            if in_namesrv:
                node = self.start_namesrv({**config, "enableControllerInNamesrv": True})
            else:
                own: Config = {"bindAddress": LOOPBACK, "listenPort": port}
                node = self._server("mqcontroller", home, {**config, **own})
            self.controllers[node] = f"{LOOPBACK}:{port}"
            if not in_namesrv:
                node.start()

    def start_broker(self, name: str = "broker-a", config: Config | None = None) -> Server:
        """Starts a broker that registers with the name servers started so far.

        `name` names its folder and, unless `config` sets `brokerName`, the broker.
        """
        if not self.namesrvs:
            # Given none, RocketMQ would look one up on the internet.
            raise HarnessError("start a name server before the first broker")
        home = self.folder / name
        port = free_port(neighbours=(_VIP_PORT, _HA_PORT))
        defaults: Config = {
            "brokerName": name,
            "namesrvAddr": self.namesrv_addr,
            "bindAddress": LOOPBACK,
            "brokerIP1": LOOPBACK,
            "brokerIP2": LOOPBACK,
            "listenPort": port,
            "haListenPort": port + _HA_PORT,
            "storePathRootDir": str(home / "store"),
        }
        if self.grpc and isinstance(self.system, Apogee):
            defaults = {**defaults, "grpcServerPort": free_port()}
        if self.gateway:
            outside = self.gateway.forward(name, port, neighbours=(_VIP_PORT,))
            listeners = f"inside:{LOOPBACK}:{port},outside:{outside}"
            defaults = {**defaults, "advertisedListeners": listeners}
        broker = self._server("mqbroker", home, {**defaults, **(config or {})})
        self.brokers.append(broker)
        broker.start()
        return broker

    def start_grpc(self, proxy_config: Config | None = None) -> str:
        """Call it after the brokers have started. Returns the first one's address for gRPC.

        Apogee's brokers serve it already. RocketMQ gets a proxy in cluster mode, with these keys.
        It has no key for the address to listen on, so it takes all, as a broker's HA port does.
        """
        if not (self.grpc and self.brokers):
            raise HarnessError("set `grpc` and start the brokers first")
        if not isinstance(self.system, Apogee) and not self.proxies:
            config: Config = {
                "proxyMode": "CLUSTER",
                "namesrvAddr": self.namesrv_addr,
                "grpcServerPort": free_port(),
                "remotingListenPort": free_port(),
                "localServeAddr": LOOPBACK,
                "remotingAccessAddr": LOOPBACK,
                # Otherwise its routes lead past a port mapping.
                "useEndpointPortFromRequest": True,
                **(proxy_config or {}),
            }
            self.proxies.append(_Proxy(self.system, "mqproxy", self.folder / "proxy", config))
            self.proxies[0].start()
        return next(iter(self.grpc_endpoints.values()))

    def kill(self) -> None:
        for server in reversed(self.servers.values()):
            server.kill()

    def install(self, home: Path) -> None:
        for name, text in self.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)

    def _server(self, program: Program, home: Path, config: Config) -> Server:
        self.install(home)
        server = Server(self.system, program, home, {**self.keys, **config})
        server.environment = self.environment
        return server


def _properties(config: Config) -> str:
    return "".join(
        f"{key}={str(value).lower() if isinstance(value, bool) else value}\n"
        for key, value in config.items()
    )
