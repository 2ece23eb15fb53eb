# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The constants of the verbs and of rdma_cm, under their C names, from any release of pyverbs."""

import enum
import importlib
import importlib.util
import types


def constants_of(*modules):
    """Later releases have other modules, with a class for each enumeration."""
    found = next(name for name in modules if importlib.util.find_spec(f"pyverbs.{name}"))
    names = vars(importlib.import_module(f"pyverbs.{found}"))
    kinds = [kind for kind in names.values() if isinstance(kind, enum.EnumMeta)]
    return types.SimpleNamespace(
        **names | {name: value for kind in kinds for name, value in kind.__members__.items()})


enums = constants_of("enums", "libibverbs_enums")
cm_enums = constants_of("cm_enums", "librdmacm_enums")
