"""A table as a paper has it: LaTeX with a label, the methods' usual names, and the best figures in bold."""

import re
from collections.abc import Iterator, Sequence

from art_cl.reports.tables import Table

_ESCAPES = {
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "–": "--", "×": r"$\times$"},
}
_NAMED_COLUMNS = ("learner", "attack", "defence", "dataset", "model")
_USUAL_NAMES = {
    **{"si": "SI", "ewc": "EWC", "online-ewc": "Online EWC", "l2": "L2", "mas": "MAS", "lwf": "LwF"},
    **{"agem": "A-GEM", "derpp": "DER++", "knn": "k-NN", "kth-neighbour": "k-th neighbour"},
    **{"pacol": "PACOL", "brainwash": "BrainWash", "roni": "RONI", "madry-pgd": "PGD training"},
    **{"dp-instahide": "DP-InstaHide", "jpeg-compression": "JPEG compression", "sleeper-agent": "Sleeper Agent"},
    **{"rotated": "Rotated MNIST", "permuted": "Permuted MNIST", "split-mnist": "Split MNIST", "mnist": "MNIST"},
    **{"split-cifar10": "Split CIFAR-10", "split-cifar100": "Split CIFAR-100", "imdb": "IMDB"},
    **{"mlp": "MLP", "cnn": "CNN", "resnet18": "ResNet-18", "slim-resnet18": "Slim ResNet-18"},
}
_COMPONENT = re.compile(r"(?:^|(?<=[+ ]))([a-z][a-z0-9-]*)(?::(\w+=[^+ ]*))?(?=$|[+ ])")
_FIGURE = re.compile(r"-?[\d,]*\.?\d+")


def latex(table: Table) -> str:
    """Needs the booktabs package."""
    columns = (_column(table, place) for place in range(len(table.header)))
    head, *body = (" & ".join(cells) + r" \\" for cells in zip(*columns, strict=True))
    layout = "l" * table.labels + "r" * (len(table.header) - table.labels)
    caption = rf"\caption{{{_escaped(table.title)}}}", rf"\label{{tab:{table.name}}}"
    rules = rf"\begin{{tabular}}{{{layout}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"
    return "\n".join([r"\begin{table}", r"\centering", *caption, *rules, r"\end{table}", ""])


def _column(table: Table, place: int) -> Iterator[str]:
    heading, cells = table.header[place], [row[place] for row in table.rows]
    yield _escaped(heading[:1].upper() + heading[1:])
    if heading in _NAMED_COLUMNS:
        cells = [_usual_names(cell, heading) for cell in cells]
    are_best = _are_best(cells, table.better.get(heading))
    yield from (
        rf"\textbf{{{cell}}}" if is_best else cell for cell, is_best in zip(map(_escaped, cells), are_best, strict=True)
    )


def _usual_names(cell: str, heading: str) -> str:
    def usual(found: re.Match[str]) -> str:
        name, settings = found.groups()
        plain = "fine-tuning" if (heading, name) == ("learner", "none") else name.replace("-", " ")
        return _USUAL_NAMES.get(name, plain.capitalize()) + f" ({settings})" * bool(settings)

    return _COMPONENT.sub(usual, cell)


def _are_best(cells: Sequence[str], better: str | None) -> list[bool]:
    figures = [float(found[0].replace(",", "")) if (found := _FIGURE.match(cell)) else None for cell in cells]
    present = [figure for figure in figures if figure is not None]
    if better is None or len(set(present)) < 2:
        return [False] * len(cells)
    return [figure == (max if better == "higher" else min)(present) for figure in figures]


def _escaped(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_ESCAPES))
