"""What keeps old tasks: penalties and replay. Torch only."""

from art_cl.learners.base import Combined, FineTuning, Learner
from art_cl.learners.ewc import EWC, OnlineEWC
from art_cl.learners.lwf import LwF
from art_cl.learners.mas import MAS
from art_cl.learners.network import Network
from art_cl.learners.penalty import L2, QuadraticPenalty
from art_cl.learners.replay import AGEM, DERPP, Replay, Reservoir
from art_cl.learners.si import SI

__all__ = [
    "AGEM",
    "DERPP",
    "EWC",
    "L2",
    "MAS",
    "SI",
    "Combined",
    "FineTuning",
    "Learner",
    "LwF",
    "Network",
    "OnlineEWC",
    "QuadraticPenalty",
    "Replay",
    "Reservoir",
]
