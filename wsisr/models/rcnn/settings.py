"""The `[model]` table of an RCNN."""

from wsisr.models.settings import NetworkSettings


class RcnnSettings(NetworkSettings, frozen=True):
    connections: bool = True
    """The recurrent and prelayer connections between stages."""
