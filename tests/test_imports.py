from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside a function, and those for types alone, count too."""
    graph = grimp.build_graph("trainingclusters", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # It raises CycleError, which names the circle.
    assert order.index("trainingclusters.model.base") < order.index("trainingclusters.cli.main")
