"""`art-cl attack`: every arm of a spec, for every seed."""

from art_cl.runs.attack.run import plan_attack, run_attack

__all__ = ["plan_attack", "run_attack"]
