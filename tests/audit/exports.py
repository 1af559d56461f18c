import importlib.util
import sys


def imported(path):
    """An exported module, imported from its file."""
    spec = importlib.util.spec_from_file_location(f"exported_{abs(hash(path))}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
