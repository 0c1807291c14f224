"""Imported once by the process that obligations are forked from, so that each starts at once."""

import crosshair.core_and_libs  # noqa: F401
import llvmlite.binding  # noqa: F401

from cellfold_laws.verify import inventory

inventory.all_obligations()
