"""A process that helps its leader to train. See `fairexp.training.team`."""

import sys

from fairexp.training.parts import build_data
from fairexp.training.settings import Compute
from fairexp.training.sgd import train_together
from fairexp.training.team import Team


def follow(team: Team) -> None:
    data = None
    for settings, training in team.orders():
        data = data or build_data(settings)
        train_together(settings, data, training, team)


if __name__ == "__main__":
    compute, rank, meeting_place = sys.argv[1:]
    with Team(Compute.model_validate_json(compute), int(rank)) as own_team:
        own_team.join(meeting_place)
        follow(own_team)
