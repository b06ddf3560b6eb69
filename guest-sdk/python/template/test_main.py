"""`pytest` runs these natively, with no Wasm build."""

from main import Visits
from wasmill_sdk.testing import Harness


def test_counts_each_user_apart() -> None:
    test = Harness(Visits)
    for user in ["ada", "grace", "ada"]:
        test.record({"page": "/"}, key=user)
    assert test.output()[-1] == {"user": "ada", "page": "/", "visits": 2}
    assert test.state("visits", "grace") == 1
