"""Run the command line in a process of its own, to be signalled or killed, and read what it left."""

import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from tests.outputs import runs

PATIENCE = 600

# A small network with dropout, under a schedule that cuts the learning rate whenever validation stalls.
NETWORK = [
    "+experiment=compas_dp", "max_rows=300", "backbone=mlp", "backbone.hidden=[8]", "train.lr=0.02",
    "train.epochs=1000", "train.batch_size=16",
    "train.schedule=plateau", "train.check_every=10", "train.patience=1", "compute.checkpoint_every=10",
    "compute.log_every=4", "compute.accelerator=cpu",
]  # fmt: skip

# Commands are forked from a process that has done the slow imports once.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "fairexp.cli.train",
        "fairexp.training.job",
        "fairexp.training.networks",
        "fairexp.training.follower",
        "torch._dynamo",
        "wandb",
    ]
)


class Command:
    def __init__(self, process, log):
        self.process, self.log = process, log

    @property
    def output(self):
        return self.log.read_text()

    def wait(self):
        self.process.join(PATIENCE)
        return self.process.exitcode

    def until(self, condition):
        """Wait for something that the command should bring about before it ends."""

        def has_happened():
            is_alive, value = self.process.is_alive(), condition()
            assert value or is_alive, self.output
            return value

        return until(has_happened)

    def children(self, word):
        """The processes that it started with `word` in their command line."""
        listed = subprocess.run(["ps", "-Aww", "-o", "pid=,ppid=,args="], capture_output=True, text=True)
        rows = [line.split(maxsplit=2) for line in listed.stdout.splitlines()]
        return [int(pid) for pid, parent, line in rows if int(parent) == self.process.pid and word in line]


@contextmanager
def started(log, *arguments, **faults):
    log.write_text("")
    arguments = [str(argument) for argument in arguments]
    process = _forks.Process(target=_main, args=(arguments, log, dict(os.environ)), kwargs=faults)
    process.start()
    try:
        yield Command(process, log)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()


def _main(arguments, log, environment, largest_file=None, killed_after=None, killed_while_saving=None):
    """`killed_after` counts CPU seconds from the first write of a job, so a busy machine changes nothing."""
    from fairexp.cli.main import main

    os.setsid()
    os.chdir(log.parent)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    signal.signal(signal.SIGPROF, lambda *_: os.killpg(0, signal.SIGKILL))
    saves = []

    def on_rename(event, details):
        if event != "os.rename" or not {"runs", "baselines"} & set(Path(details[1]).parts):
            return
        saves.append(Path(details[1]).name)
        if killed_after and len(saves) == 1:
            signal.setitimer(signal.ITIMER_PROF, killed_after)
        if killed_while_saving and saves.count(killed_while_saving[0]) == killed_while_saving[1]:
            os.truncate(details[0], 100)
            os.killpg(0, signal.SIGKILL)

    sys.addaudithook(on_rename)
    main(arguments)
    print(f"CPU seconds: {time.process_time()}")


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return value


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


def checkpoints(output_dir, place="runs/*/*/checkpoints/*"):
    with suppress(FileNotFoundError):  # a folder may go while it is being read
        return list(output_dir.glob(f"{place}/last.ckpt"))
    return []


def results(output_dir):
    """Every row of every finished run, by its folder's name."""
    return pd.concat({folder.path.name: folder.record().results for folder in runs(output_dir)})


def leet(*arguments):
    """W&B's own reader of offline runs."""
    command = [sys.executable, "-m", "wandb", "leet", *map(str, arguments)]
    return json.loads(subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE).stdout)
