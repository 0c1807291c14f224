"""A target in the test's own process, which saves the seconds that PyTorch takes to load."""

from contextlib import contextmanager
from dataclasses import replace

from cellfold_laws.check.targets.watched_calls import Host


class InProcess:
    timed_together = False

    def __init__(self, kernel, options):
        self.host = Host(kernel, options)
        self.abilities = replace(self.host.abilities, threads=False)

    def run(self, cases, timeout):
        return [
            [self.host.call(call, i == 0) for i, call in enumerate(case.calls)] for case in cases
        ]

    def restart(self):
        self.host.held = None


@contextmanager
def opened(kernel, options):
    yield InProcess(kernel, options)
