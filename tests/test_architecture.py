"""What the linters cannot say about the package."""

import importlib
import inspect

import grimp
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from art_cl import kinds

PUBLIC_PACKAGES = ("", ".attacks", ".certificates", ".contracts", ".defences", ".estimators", ".learners", ".models")


def test_no_module_imports_itself_by_any_way_round():
    graph = grimp.build_graph("art_cl", cache_dir=None)
    modules = sorted(graph.modules)
    imports = np.array([np.isin(modules, list(graph.find_modules_directly_imported_by(one))) for one in modules])
    _, circles = connected_components(imports, connection="strong")
    assert [module for module, circle in zip(modules, circles, strict=True) if np.sum(circles == circle) > 1] == []


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_the_registry_names_what_exists(kind):
    assert all(kinds.find(kind, part) for part, path in kinds.KINDS[kind]._asdict().items() if path)


def public_calls():
    modules = [importlib.import_module(f"art_cl{name}") for name in PUBLIC_PACKAGES]
    loading = importlib.import_module("art_cl.data.loading")
    for one in [
        *(getattr(m, name) for m in modules for name in m.__all__),
        loading.from_arrays,
        loading.from_continuum,
    ]:
        yield one.__name__, one.__init__ if inspect.isclass(one) else one, inspect.getdoc(one)
        for name, method in inspect.getmembers(one, inspect.isroutine) if inspect.isclass(one) else ():
            owner = next(kind for kind in one.__mro__ if name in vars(kind))
            is_inherited = any(name in vars(kind) for kind in owner.__mro__[1:])
            if not name.startswith("_") and owner.__module__.startswith("art_cl") and not is_inherited:
                yield f"{owner.__name__}.{name}", method, method.__doc__


def test_every_public_call_documents_its_parameters_and_what_it_returns():
    lacking = set()
    for name, call, text in public_calls():
        signature = inspect.signature(call)
        named = [
            one.name for one in signature.parameters.values() if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
        ]
        wanted = [f":param {one}:" for one in named if one != "self"]
        wanted += [":return:"] * (signature.return_annotation not in (None, signature.empty))
        if absent := [field for field in ("", *wanted) if not text or field not in text]:
            lacking.add(f"{name} {' '.join(absent)}")
    assert not lacking, "\n".join(sorted(lacking))
