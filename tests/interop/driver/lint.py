"""For tests/lint: vets the Go modules and compiles the Java files that the arguments name."""

import sys
from pathlib import Path

from driver.clients import GO_ENV, JAVA_VERSIONS, SOURCES, build_grpc_java, build_java, javac
from harness import TARGET, HarnessError, client_class_path, grpc_client_class_path, run_tool


def lint(files: list[Path]) -> None:
    for module in (file.parent for file in files if file.name == "go.mod"):
        run_tool(["go", "vet", "./..."], cwd=module, env=GO_ENV)
    for version in JAVA_VERSIONS:
        build_java(version)
    build_grpc_java()
    others = [f for f in files if f.suffix == ".java" and not f.is_relative_to(SOURCES)]
    classes = TARGET / "lint" / "classes"
    if for_grpc := [file for file in others if file.name.startswith("Grpc")]:
        javac(for_grpc, grpc_client_class_path(), classes)
    if for_remoting := [file for file in others if file not in for_grpc]:
        javac(for_remoting, client_class_path(), classes)


if __name__ == "__main__":
    try:
        lint([Path(argument).resolve() for argument in sys.argv[1:]])
    except HarnessError as error:
        sys.exit(str(error))
