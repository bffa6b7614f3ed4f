"""A contract for `lint-imports`, which pyproject.toml names."""

from graphlib import CycleError, TopologicalSorter

import grimp
from importlinter import Contract, ContractCheck, fields, output


class NoCircles(Contract):
    """No module imports itself through others.

    Unlike `acyclic_siblings`, it also counts a package's `__init__` and imports for types.
    """

    package = fields.StringField()

    def check(self, graph: grimp.ImportGraph, verbose: bool) -> ContractCheck:
        with_types = grimp.build_graph(str(self.package), cache_dir=None)
        importers = {
            module: with_types.find_modules_that_directly_import(module)
            for module in sorted(with_types.modules)
        }
        try:
            TopologicalSorter(importers).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check: ContractCheck) -> None:
        output.print_error(" -> ".join(check.metadata["circle"]))
