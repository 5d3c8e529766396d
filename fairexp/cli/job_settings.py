"""From a composed training config to a job's typed settings, with `lam=range` spelt out."""

from collections.abc import Mapping
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat

from fairexp.cli.config import validated
from fairexp.errors import FairexpError
from fairexp.sections import Section
from fairexp.training.naming import is_path_key
from fairexp.training.settings import KERNEL, Settings


class Grid(Section):
    """`stop` gives each surrogate's last lam, or one for each scale. If `criterion` is set, it holds for that alone."""

    criterion: str | None
    points: int
    stop: dict[str, NonNegativeFloat | dict[str, NonNegativeFloat]]


def job_settings(config: Mapping[str, Any]) -> Settings:
    values = {key: value for key, value in config.items() if key not in ("lam", "grid", "launcher", "stage")}
    solver = config["solver"]
    grid = validated(Grid, config["grid"], {"points": "grid.points", "stop": "grid.stop"})
    if not 2 <= grid.points <= 2000:
        raise FairexpError(f"grid.points should be between 2 and 2,000, but it is {grid.points}.")
    lams = _lams(config, grid)
    has_target = config["tolerance"] is not None or config["ratio"] is not None
    if solver["name"] == "searchfair":
        values["backbone"] = {"name": "kernel", "_target_": KERNEL, "side": solver["side"]}
    values |= {
        "name": str(config["name"]),
        "surrogate": config["surrogate"]["name"],
        "scale": config["scale"]["name"],
        "lams": lams,
        "grid_points": None if lams or has_target else max(grid.points, solver.get("min_points", 0)),
        "solver": {key: value for key, value in solver.items() if key != "min_points"},
        "data": {
            key: _located(value) if is_path_key(key) else value for key, value in config["data"].items()
        },
        "output_dir": Path(str(config["output_dir"])).expanduser().absolute(),
        "data_dir": Path(str(config["data_dir"])).expanduser().absolute(),
    }
    return validated(Settings, values, {"lams": "lam"})


def _lams(config: Mapping[str, Any], grid: Grid) -> list[float] | None:
    """The lams to solve, in order, or None where the job finds them from the data."""
    lam, surrogate, solver = config["lam"], config["surrogate"], config["solver"]["name"]
    given = None if lam == "range" else sorted(set(map(_checked, lam if isinstance(lam, list) else [lam])))
    if config["tolerance"] is not None or config["ratio"] is not None or solver == "searchfair":
        if given is not None:
            raise FairexpError(
                "A tolerance, a ratio or solver=searchfair finds lam itself, so leave lam out."
            )
        return None
    if surrogate["name"] == "reweigh":
        return [0.0]
    if given is not None:
        return given
    stop = (
        grid.stop.get(surrogate["name"])
        if grid.criterion in (None, config["criterion"])
        and solver not in ("head", "native")
        and config["select"] is None
        and config["threshold"] is None
        else None
    )
    if isinstance(stop, dict):
        stop = stop.get(config["scale"]["name"])
    if stop is None and solver != "sgd":
        return None
    return sorted(
        set(map(_checked, np.linspace(0, surrogate["stop"] if stop is None else stop, grid.points)))
    )


def _checked(lam: Any) -> float:
    if isinstance(lam, bool) or not isinstance(lam, int | float) or not isfinite(lam) or lam < 0:
        raise FairexpError(
            f"lam cannot be {lam}. Give a number that is 0 or above, a list of numbers, or range alone."
        )
    # Hydra's range(0, 0.2, 0.05) yields 0.15000000000000002, which must name the same run as 0.15.
    return float(f"{lam:.10g}")


def _located(path: Any) -> Any:
    """A path that exists is made absolute, so that the run can find it from anywhere. A Hub name is kept."""
    return str(found.absolute()) if path and (found := Path(str(path)).expanduser()).exists() else path
