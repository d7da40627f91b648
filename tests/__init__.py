import pytest

pytest.register_assert_rewrite("tests.rules", "tests.site")
