"""Heat maps: which parts of a picture speak for a class. Nothing here imports torch."""

from foldsafe.explain.drawing import overlay
from foldsafe.explain.heat import HeatMap, heat_map
from foldsafe.explain.memory import remembering

__all__ = ["HeatMap", "heat_map", "overlay", "remembering"]
