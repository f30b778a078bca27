"""The threads that run models."""

from concurrent.futures import ThreadPoolExecutor

import torch

from wsisr.models.devices import torch_threads
from wsisr.threads import model_threads


def count_in_a_model_thread(_):
    with model_threads(1) as thread:
        return thread.submit(torch.get_num_threads).result()


def test_torch_works_alone_in_them_and_as_before_elsewhere_however_many_start_at_once():
    with torch_threads(5):
        with ThreadPoolExecutor(8) as starters:
            assert set(starters.map(count_in_a_model_thread, range(200))) == {1}
        with ThreadPoolExecutor(1) as later:
            assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 5
