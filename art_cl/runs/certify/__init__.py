"""`art-cl certify`: the seal's certificate for a sequence of tasks, and the linear one for a single data set."""

from art_cl.runs.certify.domains import load_domains
from art_cl.runs.certify.run import plan_certify, run_certify
from art_cl.runs.certify.sealing import plan_sealing

__all__ = ["load_domains", "plan_certify", "plan_sealing", "run_certify"]
