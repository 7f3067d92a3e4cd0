import numpy  # noqa: F401  (loads its BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from foldsafe.core.threads import OneBlasThread


def threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_the_callers_threads_return_when_the_last_of_two_overlapping_holders_leaves():
    with threadpool_limits(2, "blas"):
        before, limit = threads(), OneBlasThread()
        if 2 not in before:
            pytest.skip("this BLAS has no threads to limit")
        first, second = limit.held(), limit.held()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == before
