"""A few seconds of the soak."""

import pytest
from soak import soak


@pytest.mark.threaded
def test_bad_clients_leave_no_trace(brisk, tiny_vision_model):
    crowd = soak(brisk, tiny_vision_model, clients=64, seconds=2, idle=3, seed=1)
    assert crowd.answers
    assert {"cancelled", "sent what is not HTTP"} <= set(crowd.outcomes)
