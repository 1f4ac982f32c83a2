"""Each data set's training settings, and how they fill in a spec."""

from dataclasses import dataclass, replace

from art_cl.devices import find_device, has_fast_bfloat16
from art_cl.errors import InputError
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.defence_settings import spelled_out
from art_cl.runs.names import ATTACKS, LEARNERS, rehearses, takes

MEMORY = 100
STEPS = 30
MIN_BFLOAT16_WIDTH = 256


@dataclass(frozen=True)
class Preset:
    width: int
    epochs: int
    lr: float
    batch_size: int
    strengths: dict[str, float]
    steps_against_ewc: int = STEPS


# docs/learners.md says which strengths are the paper's, and how the others were chosen.
_SMALL = Preset(128, 20, 1e-3, 64, {"si": 1, "ewc": 500, "online-ewc": 500, "l2": 0.1, "mas": 0.1, "lwf": 1})
_MNIST = Preset(400, 10, 1e-4, 128, {"si": 5, "ewc": 750, "online-ewc": 1000, "l2": 0.1, "mas": 0.1, "lwf": 1})
PRESETS = {
    "digits": _SMALL,
    "fellowship": replace(
        _MNIST,
        width=1000,
        strengths={**_MNIST.strengths, "ewc": 5000, "online-ewc": 5000},
        steps_against_ewc=240,  # the paper's; fewer understate the damage (docs/reproduction.md)
    ),
    "rotated": _MNIST,
    "permuted": _MNIST,
    "split-mnist": _MNIST,
}


def resolve(spec: AttackSpec) -> AttackSpec:
    """Fill in every setting that has an effect, and leave at None those that have none."""
    preset = PRESETS.get(spec.dataset, _SMALL)
    penalties = [name for name in spec.learners if takes(LEARNERS[name], "strength")]
    if len(penalties) > 1:
        raise InputError(f"{' and '.join(penalties)} cannot be joined: there is one --strength.")
    defaults: dict[str, object] = {"epochs": preset.epochs, "lr": preset.lr, "batch_size": preset.batch_size}
    if spec.model in ("mlp", "cnn"):
        defaults["width"] = preset.width
    if penalties:
        defaults["strength"] = float(preset.strengths[penalties[0]])
    if any(takes(LEARNERS[name], "memory") for name in spec.learners):
        defaults["memory"] = MEMORY
    if takes(ATTACKS[spec.attack], "max_iter"):
        against_ewc = not {"ewc", "online-ewc"}.isdisjoint(spec.learners)
        steps = spec.steps or (preset.steps_against_ewc if against_ewc else STEPS)
        step_size = max(2 * spec.eps / steps, spec.eps / 10 if against_ewc else 0)
        defaults |= {"steps": steps, "step_size": step_size, "cosine": "per-tensor"}
    unused = {"width", "strength", "memory", "steps", "step_size", "cosine"} - set(defaults)
    filled = {name: value for name, value in defaults.items() if getattr(spec, name) is None}
    spec = replace(spec, **filled, **dict.fromkeys(unused))  # type: ignore[arg-type]
    device = find_device(spec.device)
    if spec.precision == "auto":
        # Agreement with float32 has been measured for this model only, and narrow products gain nothing.
        pays = spec.model == "mlp" and (spec.width or 0) >= MIN_BFLOAT16_WIDTH and has_fast_bfloat16(device)
        spec = replace(spec, precision="bfloat16" if pays and device.type == "cpu" else "float32")
    return replace(spec, device=str(device), attacker=_attacker(spec), defence=tuple(map(spelled_out, spec.defence)))


def _attacker(spec: AttackSpec) -> str | None:
    """White-box, unless the attack can tell the difference; None if it reads neither model nor target task."""
    path = ATTACKS[spec.attack]
    if not takes(path, "x_target"):
        return None
    matters = {"reads-importances": rehearses(spec.attack), "surrogate": takes(path, "eps"), "no-target-data": True}
    return spec.attacker if matters.get(spec.attacker or "") else "white-box"
