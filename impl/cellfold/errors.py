"""Where stored pickles look for the errors. They are defined in `base/errors.py`."""

from cellfold.base.errors import *  # noqa: F403
