"""A dataset such as a user writes around OpenSlide objects. A spawned worker has to be able to import it."""

from itertools import product

import numpy as np
from torch.utils.data import Dataset

from wsisr.on_demand.patches import UpscaledPatch


class Regions(Dataset):
    def __init__(self, slides, places):
        self.items = list(product(slides, places))

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        slide, place = self.items[index]
        return UpscaledPatch(np.array(slide.read_region(place[:2], 0, place.size).convert("RGB")), "", place)
