"""A sandbox tells a request that wrote to a database server from one that only read."""

import sys

import pytest

from freshcheck.config import load_config
from freshcheck.data.originals import Originals
from freshcheck.data.sandbox import Sandbox
from freshcheck.services.host import spawning
from tests.data import shops

SCRIPT = """
import sys, {module}

connection = {module}.connect(**{login!r})
connection.cursor().execute(sys.argv[1])
connection.commit()
"""


@pytest.mark.parametrize("module", ["psycopg2", "pymysql"])
def test_only_a_write_changes_the_footprint(request, project, module):
    if module == "pymysql":
        server = request.getfixturevalue("mariadb")
        login = server.login(server.new_database())
        server.run(shops.SEED, login["database"])
    else:
        server = request.getfixturevalue("postgres")
        name = server.new_database()
        server.run(shops.SEED, name, "app")
        login = {"dsn": server.url(name)}
    config = load_config(project.commit().root)
    originals = Originals(config, empty=False)
    originals.open()
    request.addfinalizer(originals.close)
    with Sandbox(config, originals) as sandbox:

        def footprint_after(statement):
            words = [sys.executable, "-c", SCRIPT.format(module=module, login=login), statement]
            env = sandbox.environment(project.env)
            assert spawning.start(words, cwd=project.root, env=env).wait() == 0
            return sandbox.footprint()

        sandbox.fill({})
        untouched = sandbox.footprint()
        assert footprint_after("select * from orders") == untouched
        assert footprint_after("delete from orders") != untouched
