import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from sim.workers import run_jobs


def thread_counts():
    return torch.get_num_threads(), [each["num_threads"] for each in threadpool_info()]


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    with threadpool_limits(2):
        torch.set_num_threads(2)
        yield thread_counts()
    torch.set_num_threads(before)


@pytest.mark.parametrize("count", [1, 5])
def test_jobs_get_one_thread_each_and_the_caller_keeps_its_own(two_threads, count):
    assert run_jobs(lambda job: (job, torch.get_num_threads()), range(count)) == [
        (n, 1) for n in range(count)
    ]
    assert thread_counts() == two_threads
    with pytest.raises(ZeroDivisionError):
        run_jobs(lambda job: 1 / job, range(count))
    assert thread_counts() == two_threads
