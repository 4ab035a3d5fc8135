from collections.abc import Callable
from typing import Any

IMAGE = "firmware/images/counter.elf"


def test_the_counter_counts(board: Callable[..., Any]) -> None:
    board("firmware_run", file=IMAGE, until="count 3", confirm=True)
    assert board("evaluate_expression", expression="counter")["value"] >= 3
