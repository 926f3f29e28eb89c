"""An adapter for each job queue, which carries a probe from the request into the job.

An adapter lists its patches in `PATCHES`, by module name, and never imports its queue.
"""

from __future__ import annotations

import functools

from .. import import_hooks
from . import arq, celery, django_tasks, dramatiq, huey, rq

_QUEUES = (arq, celery, django_tasks, dramatiq, huey, rq)


@functools.cache
def install() -> None:
    for adapter in _QUEUES:
        import_hooks.register(adapter.PATCHES)
