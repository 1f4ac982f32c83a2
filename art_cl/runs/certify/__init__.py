"""`art-cl certify --source`: the linear certificate, in the source space, the target domain and behind the map."""

from art_cl.runs.certify.domains import load_domains
from art_cl.runs.certify.run import plan_certify, run_certify

__all__ = ["load_domains", "plan_certify", "run_certify"]
