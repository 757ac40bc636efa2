"""Kernels of this very Python, whatever kernel a notebook names.

Importing torch takes as long as a short run. So one process, the launcher, holds the imports, and on Linux
each kernel is forked from it. Every run still has a process of its own.
"""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import psutil
import torch
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from tdlib.study.jobs import Slot

_FORKS = sys.platform == "linux"


class Launcher:
    """It ends, and ends its kernels, when the process that made it does."""

    current: "Launcher | None" = None

    def __init__(self, fork: bool) -> None:
        """To `fork` saves importing everything twice, and is safe only before torch has computed anything."""
        context: Any = multiprocessing.get_context("fork" if fork and _FORKS else "spawn")
        self._requests, theirs = context.Pipe()
        self._lock = threading.Lock()
        context.Process(target=_launch, args=(theirs, self._requests)).start()
        theirs.close()
        atexit.register(self._requests.close)

    @classmethod
    def get(cls, fork: bool = False) -> "Launcher":
        cls.current = cls.current or cls(fork)
        return cls.current

    def warm(self, modules: Sequence[str]) -> None:
        """Import these for the kernels to come, while the study is still busy with its data."""
        with self._lock:
            self._requests.send(["ipykernel.kernelapp", *modules] if _FORKS else [])

    def start(self, arguments: list[str], slot: Slot, log: Path) -> psutil.Process:
        with self._lock:
            self._requests.send((arguments, slot, log, Path.cwd(), dict(os.environ), sys.path))
            return psutil.Process(self._requests.recv())


def manager(slot: Slot, sockets: Path, log: Path, started: Callable[[Callable[[], None]], None]) -> type:
    """A kernel manager's class, for papermill. `started` is given a function that kills the kernel."""

    class Provisioner(LocalProvisioner):
        async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
            process = Launcher.get().start(cmd[1:], slot, log)

            def poll() -> int | None:
                with suppress(psutil.NoSuchProcess):
                    if process.status() != psutil.STATUS_ZOMBIE:
                        return None
                return 1

            def kill(*_: Any) -> None:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

            started(kill)
            self.pid = process.pid
            self.process: Any = SimpleNamespace(  # The part of `Popen` that Jupyter uses.
                **dict.fromkeys(["stdin", "stdout", "stderr"]),
                **dict.fromkeys(["kill", "terminate", "send_signal"], kill),
                poll=poll,
                wait=poll,
            )
            return self.connection_info

    class Manager(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            return KernelSpec(argv=["kernel", "-f", "{connection_file}"], language="python")

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            if os.name == "posix":  # Files in a folder of its own, where ports could be taken by another.
                self.transport, self.ip, self.cache_ports = "ipc", str(sockets / "kernel"), False
            self.provisioner = Provisioner(kernel_id=sockets.name, kernel_spec=self.kernel_spec, parent=self)
            await super().start_kernel(extra_arguments=["--HistoryManager.hist_file=:memory:"])

    return Manager


def _launch(requests: Connection, other_end: Connection) -> None:
    """A list is of modules to import, and a tuple asks for a kernel."""
    other_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # It only imports, and a collection would find nothing.
    context: Any = multiprocessing.get_context("fork" if _FORKS else "spawn")
    with suppress(EOFError, OSError):
        while True:
            if isinstance(request := requests.recv(), list):
                for module in request:
                    with suppress(Exception):  # The notebook's own import will show it.
                        import_module(module)
                continue
            gc.freeze()
            (kernel := context.Process(target=_serve, args=request)).start()
            requests.send(kernel.pid)
    for kernel in multiprocessing.active_children():
        kernel.kill()


def _serve(
    arguments: list[str], slot: Slot, log: Path, cwd: Path, environment: dict, path: list[str]
) -> None:
    from ipykernel.kernelapp import IPKernelApp

    gc.enable()
    os.chdir(cwd)
    os.environ.update(environment | ({"CUDA_VISIBLE_DEVICES": slot.gpu} if slot.gpu else {}))
    sys.path[:] = path
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    threadpool_limits(slot.threads)
    torch.set_num_threads(slot.threads)
    tqdm.set_lock(threading.RLock())  # Its own lock is a semaphore, which a killed kernel would leak.
    IPKernelApp.launch_instance(arguments)
