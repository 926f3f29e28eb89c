"""What a sandbox adds to a probe: for a large tree, and for a database with no other client."""

import contextlib
import os
import resource
import sqlite3
from statistics import median

from benchmarks import rig
from benchmarks.rig import Row, alternate, timed
from tests.data import shops
from tests.servers import postgres_cluster


def rows():
    with rig.scratch() as project:
        with contextlib.closing(sqlite3.connect(shops.on_sqlite(project))) as database:
            database.execute("create table ballast as select randomblob(25000000)")
        yield _measure(project, "25 MB of SQLite")[0]
    with rig.scratch() as project, postgres_cluster() as postgres:
        name = shops.on_postgres(project, postgres)
        fill = "create table ballast as select md5(n::text) from generate_series(1, 270000) n"
        postgres.run(fill, name, "app")
        yield _measure(project, "25 MB of PostgreSQL")[0]


def trees():
    with rig.scratch() as project:
        _fill(project, files=10_000, megabytes=100)
        row, added = _measure(project, "10,000 files and 100 MB of uploads")
        yield row
    with rig.scratch() as project:
        _fill(project, files=100_000, megabytes=1000)
        yield _measure(project, "100,000 files and 1 GB of uploads", 10 * added, rounds=3)[0]


def _fill(project, files, megabytes):
    """Committed files of 1 KB, 100 to a folder, and git-ignored uploads of 1 MB."""
    shops.on_sqlite(project, sandbox_max_mb=2000)
    project.write({f"assets/{n // 100}/{n}.txt": f"{n:<1000}" for n in range(files)})
    project.write({"uploads/.gitignore": "*"}).commit()
    for number in range(megabytes):
        (project.root / f"uploads/{number}.jpg").write_bytes(os.urandom(1_000_000))
    os.sync()


def _measure(project, what, most=1.0, rounds=7):
    """The row, and the seconds that the sandbox adds."""

    def probe(*flags):
        run = project.probe("/value", "--expect", "$.count == 1", *flags)
        assert run.code == 0, run

    def sample(*flags):
        earlier = _processor_time()
        return timed(probe, *flags), _processor_time() - earlier

    ours, plain = alternate(rounds, lambda: sample("--sandbox"), sample)
    added = median(a[0] - b[0] for a, b in zip(ours, plain, strict=True))
    added_work = median(a[1] - b[1] for a, b in zip(ours, plain, strict=True))
    times = (f"{median(wall for wall, _ in samples):.2f} s" for samples in (ours, plain))
    result = f"{added:+.2f} s; {added_work:+.2f} s of CPU"
    title = f"A probe in a sandbox, {what}, against one without"
    return Row(title, *times, result, f"under {most:.2g} s more", added < most), added


def _processor_time():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
