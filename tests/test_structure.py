"""The shape of the code: no file imports another in a circle, even from inside a function."""

import graphlib

import grimp
import pytest


@pytest.mark.parametrize("package", ["cellfold_spec", "cellfold", "cellfold_laws"])
def test_no_files_import_each_other_in_a_circle(package):
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules) > 20
