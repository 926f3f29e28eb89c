import pytest

pytest.register_assert_rewrite("tests.scratch", "tests.wire")

from tests.scratch import Project  # noqa: E402
from tests.servers import mariadb, postgres, redis_url  # noqa: E402, F401


@pytest.fixture
def project(tmp_path):
    """An empty scratch project. Every process that it starts ends with the test."""
    scratch = Project(tmp_path / "shop")
    yield scratch
    scratch.close()
