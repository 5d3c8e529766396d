"""A process that helps its leader to train. See `fairexp.learners.network.processes`."""

import os
import sys
import traceback
from pathlib import Path
from threading import Thread

from fairexp.learners.network.options import Compute
from fairexp.learners.network.processes import ProcessGroup
from fairexp.learners.network.sgd import train_together
from fairexp.training.parts import build_data


def follow(processes: ProcessGroup) -> bool:
    """Whether every order was carried out. A fault is only printed: the leader reports for the job."""
    data = None
    try:
        for settings, plan in processes.orders():
            data = data or build_data(settings)
            train_together(settings.network, data, plan, processes)
    except Exception:
        traceback.print_exc()
        return False
    return True


def _die_with_leader() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    compute, rank, folder = sys.argv[1:]
    Thread(target=_die_with_leader, daemon=True).start()
    group = ProcessGroup(Compute.model_validate_json(compute), int(rank))
    Path(folder, f"ready-{rank}").touch()
    group.join(f"file://{folder}/team")
    # A tidy exit could wait for the leader, who may be waiting for this process.
    os._exit(0 if follow(group) else 1)
