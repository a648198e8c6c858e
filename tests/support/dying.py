"""Runs `every_shape` in a child that SIGKILLs itself at one write to the store.

Each line of input names a write, `before` or `after`, and a work folder. Forking spares each
child the import of Prefect.
"""

import itertools
import os
import signal
import sys

from prefect_agentcore.storage._local import LocalBucket
from tests.support.every_shape import every_shape


def die_at(fatal, moment):
    numbers = itertools.count(1)

    def deadly(write):
        def write_or_die(self, key, body):
            is_fatal = next(numbers) == fatal
            if is_fatal and moment == "before":
                os.kill(os.getpid(), signal.SIGKILL)
            written = write(self, key, body)
            if is_fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return written

        return write_or_die

    LocalBucket.write, LocalBucket.create = deadly(LocalBucket.write), deadly(LocalBucket.create)


for line in sys.stdin:
    fatal, moment, folder = line.strip().split(" ", 2)
    if (child := os.fork()) == 0:
        os.environ["PREFECT_INTEGRATIONS_AGENTCORE_STORE"] = f"{folder}/store"
        die_at(int(fatal), moment)
        every_shape(folder)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
