"""An import-linter contract: a package is entered only through its `__init__`. pyproject.toml turns it on."""

from importlinter import Contract, ContractCheck, fields, output


def _package_of(module):
    return module.rpartition(".")[0]


def _is_within(module, package):
    return module == package or module.startswith(package + ".")


class Doors(Contract):
    open_modules = fields.ListField(subfield=fields.StringField())
    """Inner modules that anyone may import."""

    def check(self, graph, verbose):
        trespasses = [
            (importer, imported)
            for importer in sorted(graph.modules)
            for imported in sorted(graph.find_modules_directly_imported_by(importer))
            if imported not in self.open_modules
            and not _is_within(importer, _package_of(imported) or imported)
            and (importer, _package_of(imported)) != ("tapehead", "tapehead.engine")  # it is the engine's public door
        ]
        return ContractCheck(kept=not trespasses, metadata={"trespasses": trespasses})

    def render_broken_contract(self, check):
        for importer, imported in check.metadata["trespasses"]:
            output.print_error(f"{importer} imports {imported}. Import from {_package_of(imported)} instead.")
