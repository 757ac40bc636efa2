"""Kernels of this very Python, whatever kernel a notebook names.

Importing torch takes as long as a short run, so on Linux each kernel is forked from one process that has
imported it. Every run still has a process of its own.
"""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from multiprocessing import forkserver
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

_CONTEXT: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_WARM = [__name__, "tdlib.course", "ipykernel.kernelapp", "torch._dynamo"]
_CONTEXT.set_forkserver_preload(_WARM)
_PROCESSES = threading.Lock()  # Two threads that poll one process can each lose its exit code.


def warm_up(modules: list[str]) -> None:
    """Import these too, and start now, while the study is still busy with its data."""
    _CONTEXT.set_forkserver_preload([*_WARM, *modules])
    if sys.platform == "linux":
        forkserver.ensure_running()


class Slot(NamedTuple):
    """What one kernel may use."""

    threads: int
    gpu: str | None = None


def manager(slot: Slot, sockets: Path, log: Path, started: Callable[[BaseProcess], None]) -> type:
    """A kernel manager's class, for papermill."""

    class Provisioner(LocalProvisioner):
        async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
            process = _CONTEXT.Process(target=_serve, args=(cmd[1:], slot, log))

            def poll() -> int | None:
                with _PROCESSES:
                    return process.exitcode

            with _PROCESSES:
                process.start()
            started(process)
            self.pid = process.pid
            self.process: Any = SimpleNamespace(  # The part of `Popen` that Jupyter uses.
                **dict.fromkeys(["stdin", "stdout", "stderr"]),
                **dict.fromkeys(["kill", "terminate", "send_signal"], lambda *_: process.kill()),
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


def _serve(arguments: list[str], slot: Slot, log: Path) -> None:
    if slot.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = slot.gpu
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    threading.Thread(target=_end_with_the_study, daemon=True).start()

    import torch
    from ipykernel.kernelapp import IPKernelApp
    from threadpoolctl import threadpool_limits
    from tqdm import tqdm

    threadpool_limits(slot.threads)
    torch.set_num_threads(slot.threads)
    tqdm.set_lock(threading.RLock())  # Its own lock is a semaphore, which a killed kernel would leak.
    gc.freeze()
    IPKernelApp.launch_instance(arguments)


def _end_with_the_study() -> None:
    _CONTEXT.parent_process().join()
    os._exit(1)
